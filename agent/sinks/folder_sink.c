/* Writes each profile whole to the output folder, with comments that say whose it is. */
#include <stdlib.h>

#include "agent/sinks/folder.h"
#include "agent/sinks/series.h"
#include "pprof/codec.h"

struct folder_sink {
    const struct settings *settings;
    struct folder *folder;
    struct folder_observer observer;
};

static bool is_configured(const struct settings *settings)
{
    return settings->output[0];
}

static void *open_folder(const struct settings *settings, const struct upload_host *host,
                         struct error *error)
{
    (void)host;
    struct folder_sink *sink = calloc(1, sizeof *sink);
    if (!sink || !(sink->folder = folder_create(settings->output, settings->output_limit_bytes))) {
        error_set(error, "out of memory");
        free(sink);
        return NULL;
    }
    sink->settings = settings;
    return sink;
}

static struct upload_stats close_folder(void *state, int64_t deadline_ns)
{
    (void)deadline_ns;
    struct folder_sink *sink = state;
    folder_destroy(sink->folder);
    free(sink);
    return (struct upload_stats){0};
}

static void observe_files(void *state, struct folder_observer observer)
{
    struct folder_sink *sink = state;
    sink->observer = observer;
}

static void deliver(void *state, const struct finished_profile *finished, struct sink_stats *stats)
{
    struct folder_sink *sink = state;
    series_describe(finished, sink->settings);
    struct profile_bytes bytes;
    if (!profile_encode(finished->profile, &bytes)) {
        stats->failed++;
        sink_warn(finished, "a profile is lost: out of memory");
        return;
    }
    struct folder_file file = {.service = finished->identity->name,
                               .kind = finished->kind->name,
                               .pid = finished->identity->pid,
                               .process_id = finished->identity->process_id,
                               .sequence = finished->sequence,
                               .time_ns = finished->profile->time_ns,
                               .data = bytes.data,
                               .size = bytes.size};
    bool written = folder_write(sink->folder, &file);
    if (sink->observer.see)
        sink->observer.see(sink->observer.context, &file, finished->profile, written);
    if (written)
        stats->written++;
    else
        stats->failed++;
    free(bytes.data);
}

const struct sink_type folder_sink = {
    .is_configured = is_configured,
    .open = open_folder,
    .deliver = deliver,
    .close = close_folder,
    .observe_files = observe_files,
};
