#include "pprof/encode.h"

#include <stdlib.h>
#include <string.h>

#include "pprof/gzip.h"
#include "pprof/profile.pb-c.h"

/* Entries go into the message when first referred to, so it holds nothing unused. */
struct encoder {
    const struct profile *profile;
    struct arena arena;
    bool failed;
    Pprof__Profile message;
    /* The message's id for each of the profile's, or 0. */
    uint32_t *string_ids, *mapping_ids, *function_ids, *location_ids;
};

static void *allocate(struct encoder *encoder, size_t count, size_t item_size)
{
    void *items = arena_allocate(&encoder->arena, count * item_size);
    encoder->failed |= !items;
    return items;
}

static uint32_t *allocate_ids(struct encoder *encoder, const struct intern *table)
{
    size_t count = (size_t)table->count + 1;
    uint32_t *ids = allocate(encoder, count, sizeof *ids);
    return ids ? memset(ids, 0, count * sizeof *ids) : NULL;
}

static uint32_t put_text(struct encoder *encoder, const void *text, size_t size)
{
    Pprof__Profile *message = &encoder->message;
    message->string_table[message->n_string_table] = (ProtobufCBinaryData){size, (uint8_t *)text};
    return (uint32_t)message->n_string_table++;
}

static uint32_t put_string(struct encoder *encoder, uint32_t index)
{
    if (index == 0 || index >= encoder->profile->strings.count)
        return 0;
    if (!encoder->string_ids[index]) {
        size_t size;
        const void *text = intern_key(&encoder->profile->strings, index, &size);
        encoder->string_ids[index] = put_text(encoder, text, size);
    }
    return encoder->string_ids[index];
}

static Pprof__ValueType *put_type(struct encoder *encoder, struct profile_type type)
{
    Pprof__ValueType *out = allocate(encoder, 1, sizeof *out);
    if (out) {
        pprof__value_type__init(out);
        out->type = put_string(encoder, type.type);
        out->unit = put_string(encoder, type.unit);
    }
    return out;
}

/* A location with no mapping gets a blank one. Pyroscope would add one without has_functions, and
 * take the profile for unsymbolized. */
static uint32_t put_mapping(struct encoder *encoder, uint32_t id)
{
    if (id > encoder->profile->mappings.count)
        id = 0;
    Pprof__Mapping *out;
    if (encoder->mapping_ids[id] || !(out = allocate(encoder, 1, sizeof *out)))
        return encoder->mapping_ids[id];
    struct profile_mapping mapping = profile_mapping(encoder->profile, id);
    pprof__mapping__init(out);
    out->memory_start = mapping.start;
    out->memory_limit = mapping.limit;
    out->file_offset = mapping.file_offset;
    out->filename = put_string(encoder, mapping.file);
    out->build_id = put_string(encoder, mapping.build_id);
    /* Without these, readers look for the file and symbolize again. */
    out->has_functions = out->has_filenames = out->has_line_numbers = out->has_inline_frames = true;
    encoder->message.mapping[encoder->message.n_mapping++] = out;
    out->id = encoder->message.n_mapping;
    return encoder->mapping_ids[id] = (uint32_t)out->id;
}

static bool is_renamed(const struct profile *profile, struct profile_function function)
{
    return strcmp(profile_string(profile, function.name), "other") == 0;
}

bool profile_encode_renames(const struct profile *profile)
{
    for (uint32_t id = 1; id <= profile->functions.count; id++) {
        if (is_renamed(profile, profile_function(profile, id)))
            return true;
    }
    return false;
}

static uint32_t put_function(struct encoder *encoder, uint32_t id)
{
    if (id == 0 || id > encoder->profile->functions.count) {
        encoder->failed = true;
        return 0;
    }
    Pprof__Function *out;
    if (encoder->function_ids[id] || !(out = allocate(encoder, 1, sizeof *out)))
        return encoder->function_ids[id];
    struct profile_function function = profile_function(encoder->profile, id);
    pprof__function__init(out);
    out->name = is_renamed(encoder->profile, function)
                    ? put_text(encoder, "other()", strlen("other()"))
                    : put_string(encoder, function.name);
    out->system_name = put_string(encoder, function.system_name);
    out->filename = put_string(encoder, function.file);
    out->start_line = function.start_line;
    encoder->message.function[encoder->message.n_function++] = out;
    out->id = encoder->message.n_function;
    return encoder->function_ids[id] = (uint32_t)out->id;
}

static uint32_t put_new_location(struct encoder *encoder, uint32_t id)
{
    struct profile_location location = profile_location(encoder->profile, id);
    Pprof__Location *out = allocate(encoder, 1, sizeof *out);
    Pprof__Line *lines = allocate(encoder, location.line_count, sizeof *lines);
    Pprof__Line **list = allocate(encoder, location.line_count, sizeof *list);
    if (!out || !lines || !list)
        return 0;
    pprof__location__init(out);
    out->mapping_id = put_mapping(encoder, location.mapping);
    out->address = location.address;
    out->line = list;
    out->n_line = location.line_count;
    for (size_t i = 0; i < location.line_count; i++) {
        pprof__line__init(list[i] = &lines[i]);
        lines[i].function_id = put_function(encoder, location.lines[i].function);
        lines[i].line = location.lines[i].line;
    }
    encoder->message.location[encoder->message.n_location++] = out;
    out->id = encoder->message.n_location;
    return encoder->location_ids[id] = (uint32_t)out->id;
}

static uint32_t put_location(struct encoder *encoder, uint32_t id)
{
    if (id == 0 || id > encoder->profile->locations.count) {
        encoder->failed = true;
        return 0;
    }
    return encoder->location_ids[id] ? encoder->location_ids[id] : put_new_location(encoder, id);
}

static void put_labels(struct encoder *encoder, const struct profile_sample *sample,
                       Pprof__Sample *out)
{
    Pprof__Label *labels = allocate(encoder, sample->label_count, sizeof *labels);
    out->label = allocate(encoder, sample->label_count, sizeof *out->label);
    if (!labels || !out->label)
        return;
    out->n_label = sample->label_count;
    for (size_t i = 0; i < sample->label_count; i++) {
        pprof__label__init(out->label[i] = &labels[i]);
        labels[i].key = put_string(encoder, sample->labels[i].key);
        labels[i].str = put_string(encoder, sample->labels[i].text);
        labels[i].num = sample->labels[i].number;
        labels[i].num_unit = put_string(encoder, sample->labels[i].unit);
    }
}

static void put_sample(struct encoder *encoder, const struct profile_sample *sample,
                       uint32_t columns)
{
    Pprof__Sample *out = allocate(encoder, 1, sizeof *out);
    uint64_t *locations = allocate(encoder, sample->depth, sizeof *locations);
    int64_t *values = allocate(encoder, encoder->message.n_sample_type, sizeof *values);
    if (!out || !locations || !values)
        return;
    pprof__sample__init(out);
    out->location_id = locations;
    out->n_location_id = sample->depth;
    for (size_t i = 0; i < sample->depth; i++)
        locations[i] = put_location(encoder, sample->locations[i]);
    out->value = values;
    for (size_t column = 0; column < encoder->profile->type_count; column++) {
        if (columns >> column & 1)
            values[out->n_value++] = sample->values[column];
    }
    if (sample->label_count)
        put_labels(encoder, sample, out);
    encoder->message.sample[encoder->message.n_sample++] = out;
}

static void allocate_tables(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    Pprof__Profile *message = &encoder->message;
    encoder->string_ids = allocate_ids(encoder, &profile->strings);
    encoder->mapping_ids = allocate_ids(encoder, &profile->mappings);
    encoder->function_ids = allocate_ids(encoder, &profile->functions);
    encoder->location_ids = allocate_ids(encoder, &profile->locations);
    /* A function that is renamed adds a string. */
    message->string_table =
        allocate(encoder, (size_t)profile->strings.count + profile->functions.count,
                 sizeof *message->string_table);
    message->sample_type = allocate(encoder, profile->type_count, sizeof *message->sample_type);
    message->comment = allocate(encoder, profile->comment_count, sizeof *message->comment);
    message->mapping =
        allocate(encoder, profile->mappings.count + (size_t)1, sizeof *message->mapping);
    message->function = allocate(encoder, profile->functions.count, sizeof *message->function);
    message->location = allocate(encoder, profile->locations.count, sizeof *message->location);
    message->sample = allocate(encoder, profile->samples.count, sizeof *message->sample);
}

static void put_header(struct encoder *encoder, uint32_t columns)
{
    const struct profile *profile = encoder->profile;
    Pprof__Profile *message = &encoder->message;
    put_text(encoder, "", 0);
    for (size_t column = 0; column < profile->type_count; column++) {
        if (!(columns >> column & 1))
            continue;
        message->sample_type[message->n_sample_type++] = put_type(encoder, profile->types[column]);
        if (profile->types[column].type == profile->default_type)
            message->default_sample_type = put_string(encoder, profile->default_type);
    }
    if (profile->period_type.type)
        message->period_type = put_type(encoder, profile->period_type);
    message->period = profile->period;
    message->time_nanos = profile->time_ns;
    message->duration_nanos = profile->duration_ns;
    for (size_t i = 0; i < profile->comment_count; i++)
        message->comment[message->n_comment++] = put_string(encoder, profile->comments[i]);
    if (profile->mappings.count)
        put_mapping(encoder, 1); /* the main executable stays first, used or not */
}

bool encode_is_zero(const struct profile *profile, const struct profile_sample *sample,
                    uint32_t columns)
{
    for (size_t column = 0; column < profile->type_count; column++) {
        if (columns >> column & 1 && sample->values[column])
            return false;
    }
    return true;
}

/* pprof symbolizes a mapping whole or not at all, so one that has lines is left as it is. It would
 * misplace the addresses of one that does not start on a page. */
static void tell_unnamed(struct encoder *encoder)
{
    enum { HAS_OFFSETS = 1, HAS_LINES = 2 };
    const struct profile *profile = encoder->profile;
    uint32_t *seen = allocate_ids(encoder, &profile->mappings);
    for (uint32_t id = 1; seen && id <= profile->locations.count; id++) {
        struct profile_location location = profile_location(profile, id);
        if (!encoder->location_ids[id] || location.mapping > profile->mappings.count)
            continue;
        if (location.lines[0].line)
            seen[location.mapping] |= HAS_LINES;
        else if (profile_location_is_offset(profile, &location))
            seen[location.mapping] |= HAS_OFFSETS;
    }
    for (uint32_t id = 1; seen && !encoder->failed && id <= profile->mappings.count; id++) {
        if (seen[id] != HAS_OFFSETS || profile_mapping(profile, id).start % PROFILE_PAGE_SIZE)
            continue;
        Pprof__Mapping *out = encoder->message.mapping[encoder->mapping_ids[id] - 1];
        out->has_functions = out->has_filenames = out->has_line_numbers = false;
        out->has_inline_frames = false;
    }
}

static bool build_message(struct encoder *encoder, const struct encode_options *options)
{
    const struct profile *profile = encoder->profile;
    allocate_tables(encoder);
    if (encoder->failed)
        return false;
    put_header(encoder, options->columns);
    for (size_t i = 0; i < profile->samples.count && !encoder->failed; i++) {
        struct profile_sample sample = profile_sample(profile, i);
        if (!options->skip_zeros || !encode_is_zero(profile, &sample, options->columns))
            put_sample(encoder, &sample, options->columns);
    }
    if (options->tell_unnamed)
        tell_unnamed(encoder);
    return !encoder->failed;
}

bool encode_profile(const struct profile *profile, const struct encode_options *options,
                    struct profile_bytes *out)
{
    *out = (struct profile_bytes){0};
    struct encoder encoder = {.profile = profile, .message = PPROF__PROFILE__INIT};
    uint8_t *unpacked = NULL;
    bool ok = !profile->failed && build_message(&encoder, options);
    if (ok)
        out->unpacked_size = pprof__profile__get_packed_size(&encoder.message);
    if (ok && out->unpacked_size <= options->max_unpacked_size) {
        unpacked = malloc(out->unpacked_size);
        ok = unpacked != NULL;
    }
    if (unpacked)
        pprof__profile__pack(&encoder.message, unpacked);
    arena_clear(&encoder.arena);
    if (unpacked) {
        out->data = gzip_pack(unpacked, out->unpacked_size, &out->size);
        ok = out->data != NULL;
    }
    free(unpacked);
    return ok;
}

bool profile_encode(const struct profile *profile, struct profile_bytes *out)
{
    struct encode_options everything = {
        .columns = UINT32_MAX, .max_unpacked_size = SIZE_MAX, .tell_unnamed = true};
    return encode_profile(profile, &everything, out);
}
