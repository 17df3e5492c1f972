#include "agent/report/running_report.h"

#include <stdio.h>
#include <string.h>

#include "agent/sinks/folder_name.h"
#include "base/array.h"
#include "pprof/codec.h"

/* Of one process, between this many intervals and twice as many keep their snapshots. So does
 * the highest of each stretch, for the page's timeline. */
enum { INTERVALS_KEPT = 128, STRIDES_IN_STRETCH = 4 };

bool running_report_start(struct running_report *recording, const char *folder,
                          struct running_report_limits limits)
{
    *recording =
        (struct running_report){.report = report_create(false), .folder = folder, .limits = limits};
    if (!recording->report)
        return false;
    recording->report->subject.inputs.limit = SIZE_MAX / 2; /* these are our own */
    recording->report->stacks.most_whole = limits.whole_stacks;
    return true;
}

static void drop_bytes(struct running_report *recording, struct input *input)
{
    if (input->bytes)
        recording->snapshot_bytes -= input->size;
    free(input->bytes);
    input->bytes = NULL;
}

static int64_t intervals_to_last(const struct side *side, const struct snapshot *snapshot)
{
    return snapshots_last(side, snapshot->process, snapshot->kind)->sequence - snapshot->sequence;
}

/* A power of two, so what a longer history wants is among what a shorter one kept. */
static int64_t stride_of(const struct side *side, const struct snapshot *snapshot)
{
    int64_t last = snapshots_last(side, snapshot->process, snapshot->kind)->sequence, stride = 1;
    while (last / stride >= 2 * INTERVALS_KEPT)
        stride *= 2;
    return stride;
}

static bool is_regular(const struct side *side, const struct snapshot *snapshot)
{
    return intervals_to_last(side, snapshot) <= 1 ||
           snapshot->sequence % stride_of(side, snapshot) == 0;
}

/* Returns the end of the stretch of one process's snapshots that starts at `first`. */
static size_t find_highest(const struct side *side, size_t first, size_t *highest)
{
    const struct snapshot *all = side->snapshots;
    struct snapshot_range range = side->processes[all[first].process].snapshots[all[first].kind];
    int64_t length = STRIDES_IN_STRETCH * stride_of(side, &all[first]);
    size_t end = *highest = first;
    for (; end < range.first + range.count &&
           all[end].sequence / length == all[first].sequence / length;
         end++)
        *highest = all[end].bytes > all[*highest].bytes ? end : *highest;
    return end;
}

/* Each snapshot has an input of its own, and afterwards they are in the same order. */
static void thin(struct running_report *recording)
{
    struct side *side = &recording->report->subject;
    struct input *kept = calloc(side->snapshot_count, sizeof *kept);
    if (!kept)
        return;
    snapshots_index(side);
    uint32_t count = 0;
    for (size_t i = 0, stretch_end = 0, highest = 0; i < side->snapshot_count; i++) {
        if (i == stretch_end)
            stretch_end = find_highest(side, i, &highest);
        struct snapshot snapshot = side->snapshots[i];
        struct input *input = &side->inputs.files[snapshot.input];
        bool regular = is_regular(side, &snapshot);
        if (regular || i == highest) {
            snapshot.is_early |= !regular;
            kept[count] = *input;
            snapshot.input = count;
            side->snapshots[count++] = snapshot;
        } else {
            drop_bytes(recording, input);
            free(input->path);
        }
    }
    free(side->inputs.files);
    side->inputs.files = kept;
    side->inputs.count = side->inputs.capacity = side->snapshot_count = count;
}

/* Down to three quarters of the limit, so that this is rare. */
static void shed_bytes(struct running_report *recording)
{
    struct side *side = &recording->report->subject;
    size_t wanted = recording->limits.snapshot_bytes / 4 * 3;
    snapshots_index(side);
    for (int64_t least_age = 1; least_age >= 0; least_age--)
        for (size_t i = 0; i < side->snapshot_count && recording->snapshot_bytes > wanted; i++)
            if (intervals_to_last(side, &side->snapshots[i]) >= least_age)
                drop_bytes(recording, &side->inputs.files[side->snapshots[i].input]);
}

/* Takes over the input's path and bytes. */
static bool add_input(struct running_report *recording, struct input input,
                      const struct profile *profile)
{
    struct side *side = &recording->report->subject;
    struct inputs *inputs = &side->inputs;
    size_t snapshots_before = side->snapshot_count;
    /* Snapshots are read from the bytes later, and their names must match. */
    struct profile *decoded = NULL;
    if (input.path && input.bytes && profile_encode_renames(profile))
        profile = decoded = inputs_load(inputs, &input, NULL);
    bool ok = profile && input.path && input.bytes &&
              array_reserve(&inputs->files, &inputs->capacity, inputs->count + 1, sizeof input) &&
              report_add(recording->report, profile, (uint32_t)inputs->count);
    profile_destroy(decoded);
    if (side->snapshot_count > snapshots_before) {
        inputs->files[inputs->count++] = input;
        recording->snapshot_bytes += input.size;
    } else {
        free(input.path);
        free(input.bytes);
    }
    return ok;
}

void running_report_add(struct running_report *recording, const struct folder_file *file,
                        const struct profile *profile, bool written)
{
    char name[FOLDER_NAME_SIZE];
    folder_name_format(name, file);
    struct input input = {.in_folder = true, .bytes = malloc(file->size), .size = file->size};
    if (input.bytes)
        memcpy(input.bytes, file->data, file->size);
    if (asprintf(&input.path, "%s/%s", recording->folder, name) < 0)
        input.path = NULL;
    if (written && input.path && !recording->first_file)
        recording->first_file = strdup(input.path);
    recording->profiles++;
    recording->refused += !written;
    recording->unrecorded += !add_input(recording, input, profile);

    const struct side *side = &recording->report->subject;
    if (side->snapshot_count > recording->next_thinning) {
        thin(recording);
        recording->next_thinning = side->snapshot_count * 5 / 4 + INTERVALS_KEPT;
    }
    if (recording->snapshot_bytes > recording->limits.snapshot_bytes)
        shed_bytes(recording);
}

bool running_report_finish(struct running_report *recording, struct error *error)
{
    recording->report->stacks.most_whole = 0;
    recording->report->subject.is_over = true;
    return report_finish(recording->report, error);
}

void running_report_clear(struct running_report *recording)
{
    report_destroy(recording->report);
    free(recording->first_file);
    *recording = (struct running_report){0};
}
