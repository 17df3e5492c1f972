#include "tests/report/fixture.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/report/inputs.h"
#include "agent/report/summary.h"
#include "agent/sinks/folder_name.h"
#include "pprof/codec.h"

enum { MAX_DEPTH = 64 };

const char fixture_command[] = SMOLDER_COMMAND;

static void add_types(struct profile *profile, struct interval interval)
{
    bool cpu = interval.cpu;
    if (interval.resident) {
        profile_add_type(profile, "resident_space", "bytes");
        profile_add_type(profile, "resident_share", "bytes");
        profile_add_comment(profile, "interval=%" PRId64, FIXTURE_INTERVAL_NS);
    } else if (cpu) {
        profile_add_type(profile, "samples", "count");
        profile_add_type(profile, "cpu", "nanoseconds");
    } else {
        profile_add_type(profile, "alloc_objects", "count");
        profile_add_type(profile, "alloc_space", "bytes");
        profile_add_type(profile, "inuse_objects", "count");
        profile_add_type(profile, "inuse_space", "bytes");
        profile_add_type(profile, "peak_space", "bytes");
        profile_add_type(profile, "old_space", "bytes");
    }
    profile->period_type.type = profile_add_string(profile, cpu ? "cpu" : "space");
    profile->period_type.unit = profile_add_string(profile, cpu ? "nanoseconds" : "bytes");
    profile->period = cpu ? 10 * NS_PER_MS : interval.exact ? 1 : 512 * KIB;
}

struct profile *fixture_start(struct interval interval)
{
    struct profile *profile = profile_create();
    require(profile, "out of memory");
    add_types(profile, interval);
    const char *service = interval.service ? interval.service : "app";
    uint32_t pid = interval.pid ? interval.pid : 100 + interval.run;
    int64_t start_ns = FIXTURE_EPOCH_NS + interval.run * (3600 * NS_PER_SECOND);
    profile->time_ns = start_ns + interval.sequence * FIXTURE_INTERVAL_NS;
    profile->duration_ns = FIXTURE_INTERVAL_NS;
    profile_add_comment(profile, "kind=%s",
                        interval.resident ? "resident"
                        : interval.cpu    ? "cpu"
                                          : "memory");
    profile_add_comment(profile, "service=%s", service);
    profile_add_comment(profile, "executable=/usr/bin/%s-bin", service);
    profile_add_comment(profile, "pid=%" PRIu32, pid);
    profile_add_comment(profile, "process=%016" PRIx64,
                        interval.process_id ? interval.process_id : pid);
    profile_add_comment(profile, "run=a%" PRIu32, interval.run);
    profile_add_comment(profile, "run_start=%" PRId64, start_ns);
    profile_add_comment(profile, "sequence=%" PRIu32, interval.sequence);
    profile_add_comment(profile, "old_after=%" PRId64, 60 * NS_PER_SECOND);
    if (interval.final)
        profile_add_comment(profile, "final=1");
    return profile;
}

static uint32_t add_frame(struct profile *profile, char *text)
{
    const char *name = strsep(&text, "@"), *file = text ? text : "";
    if (text && (text = strrchr(text, ':')))
        *text++ = '\0';
    struct profile_function function = {.name = profile_add_string(profile, name),
                                        .file = profile_add_string(profile, file)};
    struct profile_line line = {profile_add_function(profile, &function),
                                text ? (uint32_t)strtoul(text, NULL, 10) : 0};
    return profile_add_location(profile,
                                &(struct profile_location){.lines = &line, .line_count = 1});
}

static void add_sample(struct profile *profile, const char *stack, const char *label,
                       const int64_t *values)
{
    char text[4096], *rest = text;
    uint32_t locations[MAX_DEPTH];
    size_t depth = 0;
    snprintf(text, sizeof text, "%s", stack);
    while (rest && *rest && depth < MAX_DEPTH)
        locations[MAX_DEPTH - ++depth] = add_frame(profile, strsep(&rest, "|"));
    struct profile_label pair = {0};
    if (label) {
        pair.key = profile_add_text(profile, label, strcspn(label, "="));
        pair.text = profile_add_string(profile, label + strcspn(label, "=") + 1);
    }
    profile_add_sample(profile, &(struct profile_sample){locations + MAX_DEPTH - depth, depth,
                                                         &pair, label != NULL, values});
}

void fixture_add_heap(struct profile *profile, const char *stack, const char *label,
                      struct heap heap)
{
    add_sample(profile, stack, label,
               (int64_t[]){heap.allocated / KIB, heap.allocated, heap.live / KIB, heap.live,
                           heap.peak, heap.old});
}

void fixture_add_resident(struct profile *profile, const char *stack, int64_t bytes, int64_t share)
{
    add_sample(profile, stack, NULL, (int64_t[]){bytes, share});
}

void fixture_add_cpu(struct profile *profile, const char *stack, const char *label,
                     int64_t milliseconds)
{
    add_sample(profile, stack, label, (int64_t[]){milliseconds / 10, milliseconds * NS_PER_MS});
}

static struct folder_file file_for(const struct profile *profile, struct profile_bytes *bytes)
{
    require(profile_encode(profile, bytes), "out of memory");
    return (struct folder_file){
        .service = input_text(profile, "service"),
        .kind = input_text(profile, "kind"),
        .pid = (uint32_t)input_number(profile, "pid"),
        .process_id = strtoull(input_text(profile, "process"), NULL, 16),
        .sequence = (uint32_t)input_number(profile, "sequence"),
        .time_ns = profile->time_ns,
        .data = bytes->data,
        .size = bytes->size,
    };
}

const char *fixture_write(struct profile *profile, const char *folder)
{
    char name[FOLDER_NAME_SIZE];
    struct profile_bytes bytes;
    struct folder_file file = file_for(profile, &bytes);
    folder_name_format(name, &file);
    const char *path = scratch_text("%s/%s", folder, name);
    scratch_write(path, bytes.data, bytes.size);
    free(bytes.data);
    profile_destroy(profile);
    return path;
}

void fixture_record(struct running_report *recording, struct profile *profile, bool written)
{
    struct profile_bytes bytes;
    struct folder_file file = file_for(profile, &bytes);
    running_report_add(recording, &file, profile, written);
    free(bytes.data);
    if (written)
        fixture_write(profile, recording->folder);
    else
        profile_destroy(profile);
}

const char *fixture_summary(struct running_report *recording)
{
    const char *path = scratch_text("%s/summary", scratch_folder());
    FILE *out = fopen(path, "we");
    require(out, "cannot write %s", path);
    assert_true(summary_print(out, recording, "a0", 0));
    fclose(out);
    running_report_clear(recording);
    return scratch_read(path, NULL);
}

const char *fixture_write_heap(const char *folder, struct interval interval, const char *stack,
                               struct heap heap)
{
    struct profile *profile = fixture_start(interval);
    fixture_add_heap(profile, stack, NULL, heap);
    return fixture_write(profile, folder);
}

const char *fixture_output(struct child child)
{
    require(child.status == 0, "exit status %d:\n%s", child.status, child.err);
    return child.out;
}

int64_t fixture_json_number(const char *json, const char *after, const char *key)
{
    const char *start = strstr(json, after), *member = scratch_text("\"%s\": ", key);
    const char *found = start ? strstr(start, member) : NULL;
    require(found, "no %s after %s in:\n%s", key, after, json);
    return strtoll(found + strlen(member), NULL, 10);
}
