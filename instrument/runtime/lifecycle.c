#include "instrument/runtime/lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "instrument/heap/next.h"
#include "instrument/heap/operators.h"
#include "instrument/heap/sampler.h"
#include "instrument/heap/sites.h"
#include "instrument/link/destinations.h"
#include "instrument/link/link.h"
#include "instrument/runtime/environment.h"
#include "instrument/runtime/fork.h"
#include "instrument/runtime/gate.h"
#include "instrument/runtime/keeper.h"
#include "instrument/runtime/labels.h"
#include "instrument/runtime/own_threads.h"
#include "instrument/runtime/privileges.h"
#include "instrument/runtime/stderr.h"
#include "instrument/runtime/thread.h"
#include "instrument/signals/dump.h"
#include "instrument/time/timing.h"

#define UNREACHED_WARNING_AFTER_NS (5 * NS_PER_SECOND)

int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *module);
int __cxa_atexit(void (*function)(void *), void *argument, void *module);
extern HIDDEN void *__dso_handle;

static _Thread_local int cancel_state;
static bool loaded, started_by_program, taking_over;
static enum settings_verdict verdict;
static struct error load_problem;
static struct settings *environment_settings; /* set aside at the first start with options */
static struct segment_control last_control;

static bool enter_by(int64_t deadline_ns)
{
    while (atomic_exchange(&local.in_lifecycle, 1)) {
        if (!system_wait(&local.in_lifecycle, 1, deadline_ns))
            return false;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    return true;
}

void lifecycle_enter(void)
{
    enter_by(0);
}

void lifecycle_leave(void)
{
    local.in_lifecycle = 0;
    system_wake(&local.in_lifecycle);
    pthread_setcancelstate(cancel_state, NULL);
}

static uint32_t features_of(const struct settings *settings)
{
    static const uint32_t pairs[][2] = {
        {PROFILES_MEMORY, SEGMENT_HAS_MEMORY},
        {PROFILES_CPU, SEGMENT_HAS_CPU},
        {PROFILES_WALL, SEGMENT_HAS_WALL},
        {PROFILES_MUTEX, SEGMENT_HAS_MUTEX},
        {PROFILES_PEAK, SEGMENT_HAS_MEMORY | SEGMENT_PUSH_PEAK},
        {PROFILES_OLD, SEGMENT_HAS_MEMORY | SEGMENT_PUSH_OLD},
    };
    uint32_t features = 0;
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        features |= settings->profiles & pairs[i][0] ? pairs[i][1] : 0;
    if (settings->auto_labels & AUTO_LABEL_PID)
        features |= SEGMENT_LABEL_PID;
    if (settings->clock == PROFILE_CLOCK_POINTS &&
        (features & (SEGMENT_HAS_CPU | SEGMENT_HAS_WALL)))
        features |= SEGMENT_POINTS_CLOCK;
    return features;
}

static void check_that_we_see_malloc(void)
{
    const char *rival = next_rival();
    if (rival && process_has(SEGMENT_HAS_MEMORY))
        log_warn("the heap profile will miss malloc, because %s gets those calls first. Put "
                 "libsmolder.so first in LD_PRELOAD or on the link line; link an allocator as a "
                 "shared library, not statically; or report blocks with smolder_external_alloc",
                 rival);
}

static bool has_something_to_report(void)
{
    const struct segment *segment = local.segment;
    /* A start that takes over can have the traces' files, if they stay empty until then. */
    bool traces = !taking_over && (process.settings.memtrace[0] || process.settings.trace[0]);
    return local.heap_samples || local.time_samples || local.live_bytes || traces ||
           (segment && (segment->control.notice_count || segment->control.dump.asked ||
                        segment->control.order.asked));
}

enum smolder_status lifecycle_request(size_t offset, int64_t patience_ns)
{
    struct segment *segment = link_hurry();
    int cause;
    if (!segment)
        return process.running ? SMOLDER_ERROR_SYSTEM : SMOLDER_ERROR_NOT_RUNNING;
    if (!process_agent_is_inside() && !link_is_delivered(&cause))
        return SMOLDER_ERROR_DELIVERY;
    struct segment_request *request =
        (struct segment_request *)((char *)&segment->control + offset);
    uint32_t number = ++request->asked;
    if (process_agent_is_inside())
        keeper_summon();
    else
        link_wake();
    int64_t deadline_ns = system_now() + patience_ns;
    for (uint32_t done; (int32_t)((done = request->done) - number) < 0;) {
        if (!system_wait(&request->done, done, deadline_ns))
            return SMOLDER_ERROR_TIMEOUT;
    }
    return request->failed ? SMOLDER_ERROR_DELIVERY : SMOLDER_OK;
}

enum smolder_status lifecycle_stop(void)
{
    if (!process.running)
        return SMOLDER_ERROR_NOT_RUNNING;
    timing_stop();
    process.features = 0;
    enum smolder_status status = SMOLDER_OK;
    struct segment *segment = local.segment ? link_hurry() : NULL;
    if (segment && !process_agent_is_inside()) {
        segment->control.state = SEGMENT_STOPPED;
        status = lifecycle_request(offsetof(struct segment_control, flush),
                                   process.settings.exit_timeout_ns);
    }
    enum smolder_status keeper_status = keeper_stop(has_something_to_report());
    if (local.segment)
        memcpy(&last_control, &local.segment->control, sizeof last_control);
    process.running = started_by_program = false;
    link_close();
    return status != SMOLDER_OK ? status : keeper_status;
}

bool lifecycle_pause(void)
{
    if (!process.running || this_thread.excluded || !local.born_ns || !process_is_own() ||
        !enter_by(system_now() + process.settings.exit_timeout_ns))
        return false;
    int saved_errno = errno;
    timing_pause();
    keeper_stop(keeper_has_agent());
    errno = saved_errno;
    return true;
}

void lifecycle_resume(void)
{
    int saved_errno = errno;
    struct error error = {.message = "the agent was too busy to make way"};
    if (process.running && (keeper_lingers() || !keeper_start(&error)))
        log_warn("no more profiles after this change of namespace or user: %s", error.message);
    else if (process.running)
        timing_resume();
    lifecycle_leave();
    errno = saved_errno;
}

const struct segment_control *lifecycle_last_control(void)
{
    return &last_control;
}

/* An agent outside needs no notice, and goes on recording until the process is really gone. */
static void leave_last_words(void)
{
    int cause;
    if (!local.segment)
        return;
    link_hurry();
    if (!link_is_delivered(&cause) && !process.settings.launch_token[0] && local.born_ns &&
        system_now() - local.born_ns > UNREACHED_WARNING_AFTER_NS)
        log_warn("the last profiles are lost: cannot reach the sidecar at %s (%s)",
                 process.settings.sidecar, strerrordesc_np(cause));
}

/* Exit may come from a signal handler or a vfork child, so every wait here is bounded. */
static void finish_at_exit(void)
{
    if (!process.running || !process_is_own() ||
        !enter_by(system_now() + process.settings.exit_timeout_ns))
        return;
    if (!process_agent_is_inside()) {
        timing_settle();
        leave_last_words();
    } else if (process.running && local.born_ns) {
        timing_stop();
        process.features = 0;
        if (keeper_stop(has_something_to_report()) == SMOLDER_ERROR_TIMEOUT) {
            gate_close(GATE_PATIENCE_NS); /* parks our threads before the libraries are torn down */
            log_warn("the last profiles were not delivered in time; SMOLDER_EXIT_TIMEOUT sets "
                     "how long exit waits");
        }
        process.running = false;
    }
    lifecycle_leave();
}

/* Runs before the program's exit handlers, one of which may tear down the OpenSSL that libcurl
 * shares with it. So TLS must be done with by then, and libcurl at least initialised. */
static void before_exit_handlers(void *unused)
{
    (void)unused;
    const struct settings *settings = &process.settings;
    if (!process.running || !process_agent_is_inside() || !settings->server[0] || !local.born_ns ||
        !process_is_own())
        return;
    int saved_errno = errno;
    timing_settle();
    if (strncmp(settings->server, "https:", 6) == 0 || strncmp(settings->proxy, "https:", 6) == 0) {
        finish_at_exit();
    } else if (has_something_to_report()) {
        keeper_summon();
        keeper_await_agent(system_now() + settings->exit_timeout_ns / 2);
    }
    errno = saved_errno;
}

/* Exit runs the calling thread's destructors first. Another thread's exit gets an ordinary
 * handler, which the agent's thread registers late so that it runs early. */
void lifecycle_agent_is_ready(void)
{
    static bool registered;
    if (!registered)
        registered = __cxa_atexit(before_exit_handlers, NULL, NULL) == 0;
}

static void watch_exit(void)
{
    static bool registered;
    if (!registered && process.settings.server[0] && system_call(SYS_gettid) == local.pid)
        registered = __cxa_thread_atexit_impl(before_exit_handlers, NULL, &__dso_handle) == 0;
}

static enum smolder_status begin(struct error *error)
{
    const struct settings *settings = &process.settings;
    uint32_t features = features_of(settings);
    stderr_remember();
    system_prepare();
    own_threads_prepare();
    process_prepare();
    next_prepare();
    local.pid = getpid();
    local.born_ns = system_now();
    if (!unwind_prepare(error))
        return SMOLDER_ERROR_SYSTEM;
    labels_start();
    destinations_begin();
    process.running = true;
    bool have_memory = sites_prepare() && timing_prepare(features) && link_open(features);
    if (!have_memory)
        error_set(error, "cannot map memory for smolder's tables; is address space limited?");
    if (!have_memory || !keeper_start(error)) {
        process.running = false;
        link_close();
        return SMOLDER_ERROR_SYSTEM;
    }
    int cause;
    if (!process_agent_is_inside() && !link_is_delivered(&cause))
        log_line(cause == ENOENT || cause == ECONNREFUSED || cause == EAGAIN ? LOG_LEVEL_INFO
                                                                             : LOG_LEVEL_WARN,
                 "cannot reach the sidecar at %s (%s); will keep trying", settings->sidecar,
                 strerrordesc_np(cause));
    if (process_agent_is_inside())
        watch_exit();
    fork_prepare();
    sampler_reset_cap();
    process.features = features;
    check_that_we_see_malloc();
    dlerror();
    thread_seed_process(settings->seed ? settings->seed : system_random());
    timing_start();
    dump_start();
    return SMOLDER_OK;
}

/* setenv is no use here: bash, for one, brings its own. */
static void keep_descendants_out(void)
{
    static char off[] = "SMOLDER_ENABLED=false";
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **changed = system_map((count + 2) * sizeof *changed);
    if (!changed)
        return;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(environ[i], off, sizeof "SMOLDER_ENABLED") != 0)
            changed[kept++] = environ[i];
    }
    changed[kept] = off;
    environ = changed;
}

static void load(void)
{
    if (loaded)
        return;
    loaded = true;
    operators_prepare();
    environment_find_next();
    fork_find_next();
    privileges_find_next();
    timing_find_next();
    verdict = settings_load_in_program(&process.settings, getauxval(AT_SECURE) ? NULL : environ,
                                       &load_problem);
    process.disabled = !process.settings.enabled;
    if (!process.settings.follow_exec)
        keep_descendants_out();
}

enum smolder_status lifecycle_start(const struct setting_override *overrides, size_t count,
                                    struct error *error)
{
    load();
    if (started_by_program && process.running) {
        error_set(error, "smolder is already running; call smolder_stop before starting it again");
        return SMOLDER_ERROR_RUNNING;
    }
    /* Two copies: as the environment gave them, and with this call's options. */
    if (!environment_settings) {
        environment_settings = system_map(2 * sizeof(struct settings));
        if (!environment_settings) {
            error_set(error, "out of memory");
            return SMOLDER_ERROR_SYSTEM;
        }
        environment_settings[0] = process.settings;
    }
    struct settings *wanted = &environment_settings[1];
    *wanted = environment_settings[0];
    if (verdict == SETTINGS_UNUSABLE)
        *error = load_problem;
    if (verdict == SETTINGS_UNUSABLE || !settings_override(wanted, overrides, count, error))
        return SMOLDER_ERROR_INVALID;
    if (!wanted->enabled) {
        error_set(error, "smolder is turned off by SMOLDER_ENABLED");
        return SMOLDER_ERROR_DISABLED;
    }
    if (count || !process.running) {
        taking_over = true;
        lifecycle_stop();
        taking_over = false;
        if (keeper_lingers()) {
            error_set(error, "the agent of the last run is still busy; try again later");
            return SMOLDER_ERROR_RUNNING;
        }
        process.settings = *wanted;
        log_set_level(wanted->log);
        enum smolder_status status = begin(error);
        if (status != SMOLDER_OK)
            return status;
    }
    started_by_program = true;
    return SMOLDER_OK;
}

__attribute__((constructor)) static void start_at_load(void)
{
    int saved_errno = errno;
    if (!loaded) {
        load();
        struct error error;
        if (verdict != SETTINGS_UNUSABLE && process.settings.enabled &&
            settings_have_destination(&process.settings) && begin(&error) != SMOLDER_OK)
            log_error("profiling is off: %s", error.message);
    }
    errno = saved_errno;
}

static void finish_keeping_errno(void *unused)
{
    (void)unused;
    int saved_errno = errno;
    finish_at_exit();
    errno = saved_errno;
}

/* A handler that is registered now runs after the destructors of all libraries, and so sees what
 * they free. An upload cannot wait that long: libcurl's own libraries are among them. */
__attribute__((destructor)) static void finish_at_unload(void)
{
    if (!process.running)
        return;
    /* The agent's libraries allocate as they end. */
    if (process_agent_is_inside() && process_is_own())
        process.features &= ~(uint32_t)SEGMENT_HAS_MEMORY;
    if ((process_agent_is_inside() && process.settings.server[0]) ||
        __cxa_atexit(finish_keeping_errno, NULL, NULL) != 0)
        finish_keeping_errno(NULL);
}
