#include "instrument/api/profiling.h"

#include <dlfcn.h>

#include "instrument/api/fork_hooks.h"
#include "instrument/api/python_source.h"
#include "instrument/cpu/cpu_source.h"
#include "instrument/embed/embedded_home.h"
#include "instrument/embed/fork_gate.h"
#include "instrument/embed/supervisor.h"
#include "instrument/heap/dump_signal.h"
#include "instrument/heap/heap_source.h"
#include "instrument/heap/next_allocator.h"
#include "instrument/heap/pin_source.h"
#include "instrument/maps/maps_source.h"
#include "instrument/mutex/lock_waits.h"
#include "instrument/os/own_threads.h"
#include "instrument/os/standard_error.h"
#include "instrument/probes/buffers.h"
#include "instrument/recorder/control.h"
#include "instrument/recorder/identity.h"
#include "instrument/recorder/recorder.h"
#include "instrument/recorder/setbacks.h"
#include "instrument/recorder/socket_home.h"
#include "instrument/recorder/thread_labels.h"
#include "instrument/recorder/trace_files.h"
#include "instrument/recorder/tuner.h"
#include "instrument/segment/kinds.h"
#include "instrument/signals/dispositions.h"
#include "instrument/wall/wall_sampler.h"

/* Wall time needs the CPU source's ticks, so it starts after it and stops before. The probes come
 * last, since their move to a new segment cannot be undone. */
static const struct source *const sources[] = {
    &allocator_source, &heap_source,  &maps_source,   &pin_source,
    &mutex_source,     &cpu_source,   &wall_source,   &dump_signal_source,
    &python_source,    &tuner_source, &probes_source, NULL,
};

_Static_assert(sizeof sources / sizeof *sources <= SOURCES_MAX + 1, "all are registered");

static void choose_home(void)
{
    const struct settings *settings = &process.settings;
    home = !settings->sidecar[0]       ? &embedded_home
           : settings->launch_token[0] ? &launcher_home
                                       : &sidecar_home;
}

void profiling_load(void)
{
    sources_register(sources);
    choose_home();
}

static bool prepare_late(uint32_t features)
{
    control_note_loader(true);
    gate_enter();
    /* This thread may have left the program's descriptors behind. */
    standard_error_sink *usual = standard_error_divert(setbacks_notice_line);
    sources_retune(RETUNE_PREPARE, &(struct retuning){.after = features});
    standard_error_divert(usual);
    gate_leave();
    control_note_loader(false);
    return !sources_have_threads(features) || supervisor_start_watch(NULL);
}

/* With nothing to record, a run has no other purpose. */
static bool only_awaits_changes(const struct settings *settings)
{
    return settings->control && !settings->profiles && !settings->trace[0];
}

/* A process that starts off is made ready, so that any of its threads can switch it on. An
 * allocator that is linked in can only be patched now, before we add a thread. */
static uint32_t features_to_prepare(const struct settings *settings)
{
    uint32_t profiles =
        only_awaits_changes(settings) ? PROFILES_RESIDENT | PROFILES_CPU : settings->profiles;
    uint32_t features = kinds_recorded(kinds_features_of(profiles, settings));
    /* The wall profile's thread needs another to watch it. */
    return settings->enabled ? features : features & ~(uint32_t)SEGMENT_HAS_WALL;
}

static bool prepare(uint32_t features, struct error *error)
{
    choose_home();
    standard_error_remember();
    system_prepare();
    own_threads_prepare();
    fork_wiped_prepare();
    process_note_birth();
    if (fork_wiped_is_emulated()) /* to align the stack of handlers, which may call our hooks */
        dispositions_wrap(WRAP_ALL);
    if (!unwind_prepare(error))
        return false;
    unwind_identify_all();
    labels_start();
    trace_files_begin_run();
    /* Before the run, in which any of the resolver's allocations might connect to the agent. */
    if (!home->makes_connections)
        trace_files_look_up_setting();
    identity_begin_run(features);
    const struct settings *settings = &process.settings;
    uint32_t ready = features_to_prepare(settings);
    sources_prepare(ready);
    /* A thread makes libc take locks, so an ordinary run gets none. An agent inside has one. */
    bool is_steered = tuner_is_asked_for(settings) || only_awaits_changes(settings);
    tuner_begin_run(ready, prepare_late, is_steered && home != &embedded_home);
    return true;
}

bool profiling_start(struct error *error)
{
    uint32_t features = process.settings.enabled ? kinds_features(&process.settings) : 0;
    if (!next_end_bypass(error) || !prepare(features, error))
        return false;
    process.running = true;
    bool has_threads = sources_have_threads(features) || tuner_stands_by();
    if (!home->start(error) || (has_threads && !supervisor_start_watch(error))) {
        process.running = false;
        recorder_close();
        return false;
    }
    fork_prepare();
    dlerror();
    process.features = kinds_recorded(features);
    thread_seed_process(process.settings.seed ? process.settings.seed : system_random());
    sources_start();
    return true;
}

enum smolder_status profiling_stop(bool for_new_run)
{
    if (!process.running)
        return SMOLDER_ERROR_NOT_RUNNING;
    sources_stop();
    process.features = 0;
    enum smolder_status status = home->stop(for_new_run);
    supervisor_stop_watch();
    process.running = false;
    recorder_close();
    return status;
}
