#include "tests/pprof/examples.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/support/scratch.h"
#include "tests/support/test.h"

enum { MOST_FRAMES = 64, MOST_LABELS = 4, LOCATIONS = 300 };

struct profile *example_empty(void)
{
    struct profile *profile = profile_create();
    if (profile) {
        profile_add_type(profile, "alloc_space", "bytes");
        profile_add_type(profile, "inuse_space", "bytes");
    }
    return profile;
}

void example_add(struct profile *profile, const char *stack, const char *labels, int64_t allocated,
                 int64_t in_use)
{
    uint32_t locations[MOST_FRAMES];
    struct profile_label parsed[MOST_LABELS];
    size_t depth = 0, count = 0;
    char text[1024], *rest;
    snprintf(text, sizeof text, "%s", stack);
    for (char *name = strtok_r(text, ";", &rest); name; name = strtok_r(NULL, ";", &rest))
        locations[MOST_FRAMES - ++depth] = profile_add_marker(profile, name);
    snprintf(text, sizeof text, "%s", labels);
    for (char *key = strtok_r(text, "=", &rest); key; key = strtok_r(NULL, "=", &rest)) {
        parsed[count] = (struct profile_label){.key = profile_add_string(profile, key)};
        parsed[count++].text = profile_add_string(profile, strtok_r(NULL, ",", &rest));
    }
    profile_add_sample(profile,
                       &(struct profile_sample){locations + MOST_FRAMES - depth, depth, parsed,
                                                count, (int64_t[]){allocated, in_use}});
}

static uint32_t numbered(struct profile *profile, const char *prefix, uint64_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%" PRIu64, prefix, number);
    return profile_add_string(profile, text);
}

static uint32_t location_of(struct profile *profile, uint64_t number)
{
    uint64_t module = number % 3;
    struct profile_mapping mapping = {module << 46, (module + 1) << 46, module * 4096, 0, 0};
    mapping.file = numbered(profile, "/lib/m", module);
    mapping.build_id = numbered(profile, "b1d", module);
    struct profile_line lines[3];
    for (uint32_t i = 0; i < 3; i++) {
        struct profile_function function = {.name = numbered(profile, "fé", number + i)};
        function.system_name = numbered(profile, "_Z", number + i);
        function.file = numbered(profile, "src/", number % 7);
        function.start_line = i;
        lines[i] = (struct profile_line){profile_add_function(profile, &function),
                                         (uint32_t)number * 10 + i};
    }
    return profile_add_location(
        profile, &(struct profile_location){number % 5 ? profile_add_mapping(profile, &mapping) : 0,
                                            mapping.start + number, lines, number % 4});
}

static size_t random_labels(struct profile *profile, uint64_t *seed, struct profile_label *labels)
{
    size_t count = 0;
    if (test_random(seed) % 2) {
        labels[count] = (struct profile_label){.key = profile_add_string(profile, "user")};
        labels[count++].text = numbered(profile, "u", test_random(seed) % 3);
    }
    if (test_random(seed) % 3 == 0) {
        labels[count] = (struct profile_label){.key = profile_add_string(profile, "span_id")};
        labels[count++].text = numbered(profile, "", test_random(seed));
    }
    if (test_random(seed) % 9 == 0) {
        labels[count] = (struct profile_label){.key = profile_add_string(profile, "size")};
        labels[count].number = -4096;
        labels[count++].unit = profile_add_string(profile, "bytes");
    }
    return count;
}

struct profile *example_random(uint64_t seed, size_t samples)
{
    struct profile *profile = example_empty();
    if (!profile)
        return NULL;
    profile->period_type = profile->types[0];
    profile->default_type = profile->types[1].type;
    profile->period = 524288;
    profile->time_ns = (int64_t)(test_random(&seed) >> 1);
    profile->duration_ns = 15000000000;
    profile_add_comment(profile, "samples=%zu", samples);
    uint32_t locations[LOCATIONS] = {0}, stack[MOST_FRAMES];
    for (size_t i = 0; i < samples; i++) {
        size_t depth = 1 + test_random(&seed) % 12;
        for (size_t k = depth, at = 0; k-- > 0;) {
            at = (at * 7 + 1 + test_random(&seed) % 3) % LOCATIONS;
            stack[k] = locations[at] = locations[at] ? locations[at] : location_of(profile, at);
        }
        struct profile_label labels[MOST_LABELS];
        size_t label_count = random_labels(profile, &seed, labels);
        int64_t values[2];
        for (size_t k = 0; k < 2; k++) {
            uint64_t bits = test_random(&seed);
            values[k] = bits % 3 ? (int64_t)(bits >> (24 + bits % 40)) : 0;
        }
        profile_add_sample(profile,
                           &(struct profile_sample){stack, depth, labels, label_count, values});
    }
    return profile;
}

struct profile *example_decode(struct profile_bytes bytes)
{
    const char *cause;
    struct profile *profile = profile_decode(bytes.data, bytes.size, bytes.unpacked_size, &cause);
    free(bytes.data);
    require(profile, "the profile %s", cause);
    return profile;
}

static void print_location(FILE *out, const struct profile *profile, uint32_t id, bool detail)
{
    struct profile_location location = profile_location(profile, id);
    for (size_t i = location.line_count; i-- > 0;) {
        struct profile_function function = profile_function(profile, location.lines[i].function);
        fputs(profile_string(profile, function.name), out);
        if (detail)
            fprintf(out, "(%s %s:%u:%u)", profile_string(profile, function.system_name),
                    profile_string(profile, function.file), function.start_line,
                    location.lines[i].line);
        fputs(i ? ";" : "", out);
    }
    struct profile_mapping mapping = profile_mapping(profile, location.mapping);
    if (detail)
        fprintf(out, "@%" PRIx64 "[%s %s %" PRIx64 " %" PRIx64 " %" PRIx64 "]", location.address,
                profile_string(profile, mapping.file), profile_string(profile, mapping.build_id),
                mapping.start, mapping.limit, mapping.file_offset);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void print_labels(FILE *out, const struct profile *profile, struct profile_sample sample)
{
    const char *texts[MOST_LABELS];
    require(sample.label_count <= MOST_LABELS, "too many labels");
    for (size_t i = 0; i < sample.label_count; i++) {
        struct profile_label label = sample.labels[i];
        const char *key = profile_string(profile, label.key);
        texts[i] = label.text ? scratch_text("%s=%s", key, profile_string(profile, label.text))
                              : scratch_text("%s=%" PRId64 "%s", key, label.number,
                                             profile_string(profile, label.unit));
    }
    qsort(texts, sample.label_count, sizeof *texts, compare_texts);
    for (size_t i = 0; i < sample.label_count; i++)
        fprintf(out, " %s", texts[i]);
}

static char *sample_text(const struct profile *profile, size_t index, bool detail)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    require(out, "out of memory");
    struct profile_sample sample = profile_sample(profile, index);
    for (size_t i = sample.depth; i-- > 0;) {
        print_location(out, profile, sample.locations[i], detail);
        fputs(i ? ";" : "", out);
    }
    print_labels(out, profile, sample);
    for (size_t column = 0; column < profile->type_count; column++)
        fprintf(out, " %" PRId64, sample.values[column]);
    fclose(out);
    return text;
}

static void print_header(FILE *out, const struct profile *profile)
{
    for (size_t i = 0; i <= profile->type_count; i++) {
        struct profile_type type =
            i < profile->type_count ? profile->types[i] : profile->period_type;
        fprintf(out, "%s/%s ", profile_string(profile, type.type),
                profile_string(profile, type.unit));
    }
    for (size_t i = 0; i < profile->comment_count; i++)
        fprintf(out, "#%s ", profile_string(profile, profile->comments[i]));
    fprintf(out, "%" PRId64 " %" PRId64 " %" PRId64 " default:%s main:%s\n", profile->period,
            profile->time_ns, profile->duration_ns, profile_string(profile, profile->default_type),
            profile_string(profile, profile_mapping(profile, 1).file));
}

const char *example_text(const struct profile *profile, bool detail)
{
    char *text, **lines = calloc((size_t)profile->samples.count + 1, sizeof *lines);
    size_t size, count = profile->samples.count;
    FILE *out = open_memstream(&text, &size);
    require(out && lines, "out of memory");
    if (detail)
        print_header(out, profile);
    for (size_t i = 0; i < count; i++)
        lines[i] = sample_text(profile, i, detail);
    qsort(lines, count, sizeof *lines, compare_texts);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s\n", lines[i]);
        free(lines[i]);
    }
    fclose(out);
    const char *kept = scratch_text("%s", text);
    free(lines);
    free(text);
    return kept;
}
