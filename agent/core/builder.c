#include "agent/core/builder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each combination of values is a series on the server. */
enum { MAX_LABEL_SETS = 1000, MAX_INLINED = 64 };

bool builder_begin(struct builder *builder, struct client *client)
{
    *builder = (struct builder){.client = client, .profile = profile_create()};
    return builder->profile;
}

struct profile *builder_finish(struct builder *builder)
{
    intern_clear(&builder->frames);
    free(builder->locations);
    if (!builder->profile->failed)
        return builder->profile;
    profile_destroy(builder->profile);
    return NULL;
}

/* Addresses are the file's own, as if it were loaded where it was linked. */
static uint32_t add_mapping(struct profile *profile, const struct module_description *module)
{
    char build_id[2 * sizeof module->build_id + 1] = "";
    for (size_t i = 0; i < module->build_id_size; i++) {
        build_id[2 * i] = "0123456789abcdef"[module->build_id[i] >> 4];
        build_id[2 * i + 1] = "0123456789abcdef"[module->build_id[i] & 15];
    }
    struct profile_mapping mapping = {module->code_start, module->code_end, module->code_offset,
                                      profile_add_string(profile, module->path),
                                      profile_add_string(profile, build_id)};
    return profile_add_mapping(profile, &mapping);
}

static uint32_t add_location(struct builder *builder, uint64_t frame)
{
    struct profile *profile = builder->profile;
    const struct symbol *symbols;
    size_t count = client_symbolize(builder->client, frame, &symbols);
    uint32_t module = frame_module(frame);
    if (!module || module >= builder->client->module_count)
        return profile_add_marker(profile, symbols[0].name);

    struct profile_line lines[MAX_INLINED];
    size_t kept = count < MAX_INLINED ? count : MAX_INLINED;
    for (size_t i = 0; i < kept; i++) {
        const struct symbol *symbol = &symbols[i + 1 < kept ? i : count - 1];
        struct profile_function function = {profile_add_string(profile, symbol->name),
                                            profile_add_string(profile, symbol->system_name),
                                            profile_add_string(profile, symbol->file),
                                            symbol->start_line};
        lines[i] = (struct profile_line){profile_add_function(profile, &function), symbol->line};
    }
    struct profile_location location = {
        add_mapping(profile, builder->client->modules[module].description), frame_address(frame),
        lines, kept};
    return profile_add_location(profile, &location);
}

static uint32_t location_of(struct builder *builder, uint64_t frame)
{
    uint32_t known = builder->frames.count;
    uint32_t index = intern_add(&builder->frames, &frame, sizeof frame);
    if (index < known)
        return builder->profile->failed ? 0 : builder->locations[index];
    if (index == INTERN_NONE || !array_reserve(&builder->locations, &builder->location_capacity,
                                               index + 1, sizeof *builder->locations)) {
        builder->profile->failed = true;
        return 0;
    }
    return builder->locations[index] = add_location(builder, frame);
}

static bool key_is_taken(const struct builder *builder, const char *key)
{
    const struct segment_identity *identity = &builder->client->identity;
    if (strcmp(key, "service_name") == 0 || strcmp(key, "span_id") == 0 ||
        strcmp(key, "profile_id") == 0 || strncmp(key, "__", 2) == 0 ||
        (key[0] >= '0' && key[0] <= '9') ||
        (strcmp(key, "pid") == 0 && (identity->features & SEGMENT_LABEL_PID)))
        return true;
    for (uint32_t i = 0; i < identity->label_count; i++) {
        if (strcmp(key, identity->labels[i].key) == 0)
            return true;
    }
    return false;
}

/* In the alphabet that every server takes, and apart from every other label of the series. */
static void add_label_keys(struct builder *builder)
{
    char names[SEGMENT_LABEL_KEYS][SEGMENT_KEY_SIZE + 32];
    for (size_t i = 0; i < SEGMENT_LABEL_KEYS; i++) {
        char key[SEGMENT_KEY_SIZE];
        memcpy(key, builder->client->segment->labels.keys[i], sizeof key);
        key[sizeof key - 1] = 0;
        for (char *at = key; *at; at++) {
            char letter = (char)(*at | 0x20);
            if ((letter < 'a' || letter > 'z') && (*at < '0' || *at > '9') && *at != '.')
                *at = '_';
        }
        bool repeated = false;
        snprintf(names[i], sizeof names[i], "%s%s", key_is_taken(builder, key) ? "label_" : "",
                 key);
        for (size_t earlier = 0; earlier < i; earlier++)
            repeated |= key[0] && strcmp(names[i], names[earlier]) == 0;
        if (repeated)
            snprintf(names[i], sizeof names[i], "label%zu_%s", i + 1, key);
        builder->label_keys[i] = profile_add_string(builder->profile, names[i]);
    }
}

static size_t add_labels(struct builder *builder, uint64_t ids, struct profile_label *labels)
{
    struct client *client = builder->client;
    if (!builder->label_keys[0])
        add_label_keys(builder);
    bool capped = client->label_sets.count >= MAX_LABEL_SETS &&
                  intern_find(&client->label_sets, &ids, sizeof ids) == INTERN_NONE;
    if (capped)
        builder->labels_capped++;
    else
        intern_add(&client->label_sets, &ids, sizeof ids);

    size_t count = 0;
    for (size_t key = 0; key < SEGMENT_LABEL_KEYS; key++) {
        uint8_t id = (uint8_t)(ids >> key * 8);
        char value[SEGMENT_VALUE_SIZE] = "(overflow)";
        if (!id || !builder->label_keys[key])
            continue;
        if (!capped && id != SEGMENT_LABEL_OVERFLOW)
            memcpy(value, client->segment->labels.values[key][id], sizeof value - 1);
        if (value[0])
            labels[count++] =
                (struct profile_label){.key = builder->label_keys[key],
                                       .text = profile_add_string(builder->profile, value)};
    }
    return count;
}

void builder_add(struct builder *builder, const struct builder_stack *stack, const int64_t *values)
{
    uint32_t locations[FRAME_MAX_DEPTH];
    for (size_t i = 0; i < stack->depth; i++)
        locations[i] = location_of(builder, stack->frames[i]);
    struct profile_label labels[SEGMENT_LABEL_KEYS + 1];
    size_t label_count = stack->labels ? add_labels(builder, stack->labels, labels) : 0;
    if (stack->span) {
        char digits[17];
        snprintf(digits, sizeof digits, "%016" PRIx64, stack->span);
        labels[label_count++] =
            (struct profile_label){.key = profile_add_string(builder->profile, "span_id"),
                                   .text = profile_add_string(builder->profile, digits)};
    }
    struct profile_sample sample = {locations, stack->depth, labels, label_count, values};
    profile_add_sample(builder->profile, &sample);
}

void builder_set_period(struct builder *builder, const char *type, const char *unit, int64_t period)
{
    struct profile *profile = builder->profile;
    profile->period_type =
        (struct profile_type){profile_add_string(profile, type), profile_add_string(profile, unit)};
    profile->period = period;
}
