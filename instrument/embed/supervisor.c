#include "instrument/embed/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "instrument/embed/agent_library.h"
#include "instrument/embed/agent_memory.h"
#include "instrument/embed/fork_gate.h"
#include "instrument/embed/log_queue.h"
#include "instrument/embed/module_pins.h"
#include "instrument/embed/thread_pause.h"
#include "instrument/os/loader.h"
#include "instrument/os/own_arenas.h"
#include "instrument/os/own_threads.h"
#include "instrument/os/sanitizers.h"
#include "instrument/recorder/home.h"
#include "instrument/recorder/perf_map_file.h"
#include "instrument/recorder/recorder.h"
#include "instrument/recorder/setbacks.h"
#include "instrument/recorder/tuner.h"

#define LOAD_DELAY_NS (100 * NS_PER_MS)
#define ALONE_CHECK_NS (100 * NS_PER_MS)
#define LOADER_WAIT_NS NS_PER_SECOND
#define END_GRACE_NS (10 * NS_PER_SECOND)
#define STOP_MARGIN_NS (100 * NS_PER_MS)

/* A child that is about to exec or to enter a namespace must stay single-threaded, so it gets
 * our threads only once it has lived or allocated this much. */
#define CHILD_AGE_NS (100 * NS_PER_MS)
#define CHILD_BYTES (4 << 20)

enum role { IDLE, WATCHING, RUNNING_AGENT };
enum stage { ABSENT, WAITING, KNOCKING, LOADING, SERVING, AGENT_DONE, SUPERVISOR_DONE };

/* The program's threads wait on `stage`, and ours on `bell`. */
static _Atomic uint32_t stage, bell;
static _Atomic bool hurried, agent_unwanted, delivered, main_may_have_ended;
static _Atomic bool threads_may_be_killed, listening_is_forbidden;
static _Atomic int64_t stop_deadline_ns;
static _Atomic int64_t grace_began_ns;
static bool loader_is_torn; /* a fork cut the loading of the agent library short */
static pthread_key_t main_thread_key;
static bool have_key;
static _Atomic enum role role;
static void (*on_agent_ready)(void);

FORK_WIPED(WIPED_SUPERVISOR, _Atomic uint64_t, bytes_while_dormant);

static void ring_bell(void)
{
    bell++;
    system_wake(&bell);
}

static void enter_stage(enum stage next)
{
    stage = next;
    system_wake(&stage);
    ring_bell();
}

static bool await_stage(enum stage wanted, int64_t deadline_ns)
{
    for (uint32_t now; (now = stage) < wanted;) {
        if (!system_wait(&stage, now, deadline_ns))
            return stage >= wanted;
    }
    return true;
}

/* Gives up early if the agent's thread cannot get into the loader. */
static bool await_agents_stage(enum stage wanted, int64_t deadline_ns)
{
    int64_t soon_ns = system_now() + LOADER_WAIT_NS;
    return await_stage(LOADING, soon_ns < deadline_ns ? soon_ns : deadline_ns) &&
           await_stage(wanted, deadline_ns);
}

static void log_through_supervisor(const char *line, size_t length)
{
    log_queue_add(line, length);
    ring_bell();
}

static void agent_ready(void)
{
    on_agent_ready();
    enter_stage(SERVING);
}

static void agent_wait(int64_t deadline_ns)
{
    static uint32_t heard;
    if (tuner_is_due())
        tuner_act(TUNER_OWN_THREAD);
    system_wait(&bell, heard, deadline_ns);
    heard = bell;
    sources_visit(system_now(), NULL);
}

static bool agent_may_listen(void)
{
    return !listening_is_forbidden;
}

static int64_t agent_stop_deadline(void)
{
    return stop_deadline_ns;
}

/* The segment that the agent serves: it keeps to it, even if it overruns into a later run. */
static struct segment *served;

static void *reach_section(enum section_kind kind, size_t bytes)
{
    return segment_reach(served, kind, bytes);
}

static void run_agent(void)
{
    struct error error;
    agent_entry *entry = NULL;
    int failure = own_thread_leave_descriptors();
    if (failure) {
        error_set(&error, "the agent cannot get a descriptor table of its own (close_range: %s)",
                  strerrordesc_np(failure));
    } else {
        gate_enter();
        agent_library_await_loader();
        gate_leave();
        gate_enter();
        enter_stage(LOADING);
        entry = agent_library_load(&error);
        gate_leave();
    }
    served = entry ? recorder_hurry() : NULL;
    if (served) {
        struct agent_host host = {
            .version = SMOLDER_VERSION,
            .settings = &process.settings,
            .header = served->header,
            .reach = reach_section,
            .supplies = &agent_supplies,
            .log = log_through_supervisor,
            .thread_begin = own_thread_begin,
            .thread_end = own_thread_end,
            .gate_enter = gate_enter,
            .gate_leave = gate_leave,
            .module_file = module_pins_hand_over,
            .open_perf_map = perf_map_file_open,
            .may_listen = agent_may_listen,
            .ready = agent_ready,
            .wait = agent_wait,
            .stop_deadline = agent_stop_deadline,
        };
        delivered = entry(&host);
    } else if (!entry && process.settings.log >= LOG_LEVEL_ERROR) {
        char line[sizeof error.message + 100];
        int length = snprintf(line, sizeof line,
                              "smolder: %s, so nothing is profiled; `smolder run` and the sidecar "
                              "need no agent in the program\n",
                              error.message);
        log_through_supervisor(line, (size_t)length);
    }
    enter_stage(AGENT_DONE);
}

static struct own_thread agent_thread = {.name = "smolder-agent", .body = run_agent};

static bool start_agent(void)
{
    enter_stage(KNOCKING);
    own_arenas_enter(); /* not sooner, so that a program that limits arenas has done so */
    int failure = own_thread_start(&agent_thread);
    if (failure) {
        log_error("cannot start the agent's thread (%s), so nothing is profiled",
                  strerrordesc_np(failure));
        enter_stage(AGENT_DONE);
    }
    return !failure;
}

/* libc exits when the last thread ends, which ours would prevent. Exit handlers need a thread on
 * the program's descriptor table, and the supervisor must stay free to serve the last flush. */
static void exit_process(void)
{
    sanitizers_ignore_thread(false);
    exit(0);
}

static struct own_thread exit_thread = {.name = "smolder-exit", .body = exit_process};

/* A seccomp filter that kills the last thread ends the process so, but ours were there. */
static void die_as_last_thread(void)
{
    uint64_t default_action[4] = {0}, only = UINT64_C(1) << (SIGSYS - 1);
    system_call(SYS_rt_sigaction, SIGSYS, default_action, NULL, sizeof only);
    system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &only, NULL, sizeof only);
    system_call(SYS_tgkill, process_pid(), system_call(SYS_gettid), SIGSYS);
    system_call(SYS_exit_group, 128 + SIGSYS); /* process 1 cannot signal itself */
}

static bool must_watch(void)
{
    return main_may_have_ended || threads_may_be_killed;
}

static void keep(void)
{
    int64_t load_at_ns = system_now() + LOAD_DELAY_NS;
    bool agent_started = false, exiting = false;
    for (;;) {
        uint32_t heard = bell;
        bool waiting = stage == WAITING, agent_done = stage == AGENT_DONE;
        log_queue_drain();
        if (stop_deadline_ns && (agent_done || (waiting && agent_unwanted)))
            break;
        waiting = waiting && role == RUNNING_AGENT;
        if (waiting && (hurried || system_now() >= load_at_ns)) {
            agent_started = start_agent();
            continue;
        }
        if (main_may_have_ended && !exiting && own_threads_are_alone()) {
            exiting = true;
            if (own_thread_start(&exit_thread) != 0)
                exit_process();
        }
        if (threads_may_be_killed && !exiting && own_threads_are_bereft())
            die_as_last_thread();
        int64_t check_ns = must_watch() ? system_now() + ALONE_CHECK_NS : 0;
        system_wait(&bell, heard, waiting ? load_at_ns : check_ns);
    }
    if (agent_started)
        own_thread_join(&agent_thread);
    enter_stage(SUPERVISOR_DONE);
}

static struct own_thread supervisor_thread = {.name = "smolder", .body = keep, .skips_arena = true};

static int start_thread(void)
{
    uint32_t absent = ABSENT;
    *home_dormant = false;
    if (!atomic_compare_exchange_strong(&stage, &absent, WAITING))
        return 0;
    int failure = own_thread_start(&supervisor_thread);
    if (failure)
        stage = ABSENT;
    if (failure && role == RUNNING_AGENT && own_threads_prohibition())
        log_warn("%s", own_threads_prohibition());
    return failure;
}

/* Runs when main calls pthread_exit. */
static void main_thread_ended(void *unused)
{
    (void)unused;
    main_may_have_ended = true;
    if (!own_threads_can_count()) {
        threads_give_up("no more profiles: the main thread has ended, and without /proc smolder "
                        "could not tell when its threads alone keep the process alive");
        return;
    }
    if (process.running && role != IDLE && process_born_ns() && !loader_is_torn &&
        start_thread() != 0 && own_threads_are_running())
        threads_give_up("the main thread has ended, and no thread can start that would watch for "
                        "the program's last, so smolder's threads end now");
    ring_bell();
}

static void watch_main_thread(void)
{
    bool is_main = system_call(SYS_gettid) == process_pid();
    if (!have_key)
        have_key = pthread_key_create(&main_thread_key, main_thread_ended) == 0;
    main_may_have_ended =
        !is_main || !have_key || pthread_setspecific(main_thread_key, &main_thread_key) != 0;
}

static void reset(void)
{
    stage = ABSENT;
    hurried = agent_unwanted = delivered = false;
    stop_deadline_ns = grace_began_ns = 0;
}

bool supervisor_lingers(void)
{
    if (stage == SUPERVISOR_DONE) {
        own_thread_join(&supervisor_thread);
        reset();
    }
    return stage != ABSENT;
}

static bool start(struct error *error)
{
    if (role == RUNNING_AGENT && loader_is_torn)
        return error_set(error, "this process was forked while the agent was being loaded");
    if (role == RUNNING_AGENT && !agent_library_find(error))
        return false;
    watch_main_thread();
    int failure = role == RUNNING_AGENT || must_watch() ? start_thread() : 0;
    return !failure || error_set(error, "cannot start a thread: %s", strerrordesc_np(failure));
}

static bool start_as(enum role wanted, struct error *error)
{
    role = wanted;
    bool started = start(error);
    if (!started)
        role = IDLE;
    return started;
}

bool supervisor_start_agent(void (*on_ready)(void), struct error *error)
{
    on_agent_ready = on_ready;
    return start_as(RUNNING_AGENT, error);
}

bool supervisor_start_watch(struct error *error)
{
    return role != IDLE || start_as(WATCHING, error);
}

void supervisor_expect_kills(void)
{
    threads_may_be_killed = true;
    if (role == WATCHING && own_threads_are_running())
        start_thread();
    ring_bell();
}

void supervisor_forbid_listening(void)
{
    listening_is_forbidden = true;
    if (stage >= LOADING) { /* the agent may just have been told otherwise */
        gate_close(GATE_PATIENCE_NS);
        gate_open();
    }
}

bool supervisor_runs_agent(void)
{
    return role == RUNNING_AGENT;
}

void supervisor_wake(void)
{
    hurried = true;
    ring_bell();
}

void supervisor_await_agent(int64_t deadline_ns)
{
    if (stage == ABSENT || stage >= SERVING || role != RUNNING_AGENT)
        return;
    supervisor_wake();
    await_agents_stage(SERVING, deadline_ns);
}

bool supervisor_load_agent_now(void)
{
    if (process.running && role == RUNNING_AGENT && process_born_ns() && process_is_own()) {
        supervisor_rouse(true, 0, NULL);
        supervisor_await_agent(system_now() + SUPERVISOR_LOAD_WAIT_NS);
    }
    return stage >= SERVING;
}

static bool is_loading(void)
{
    return stage == KNOCKING || stage == LOADING;
}

/* Once for threads that linger, and shorter for a loading agent, as the caller may hold the
 * loader's lock. */
static bool end_with_grace(void)
{
    if (!grace_began_ns)
        grace_began_ns = system_now();
    return await_agents_stage(SERVING, grace_began_ns + SUPERVISOR_LOAD_WAIT_NS) &&
           await_stage(SUPERVISOR_DONE, grace_began_ns + END_GRACE_NS);
}

/* `must_end`: the program would suffer from a thread of ours that is left. */
static enum smolder_status stop(bool deliver, bool must_end)
{
    /* The limit is meant for a slow server. Local files get longer, for large programs' symbols. */
    int64_t patience_ns = process.settings.exit_timeout_ns * (process.settings.server[0] ? 1 : 5);
    int64_t deadline_ns = system_now() + patience_ns;
    deliver = deliver && role == RUNNING_AGENT;
    if (deliver && home_is_dormant())
        start_thread();
    *home_dormant = false;
    if (stage == ABSENT)
        return deliver ? SMOLDER_ERROR_SYSTEM : SMOLDER_OK;

    agent_unwanted = !deliver;
    hurried = deliver;
    stop_deadline_ns =
        deadline_ns - (patience_ns > 4 * STOP_MARGIN_NS ? STOP_MARGIN_NS : patience_ns / 4);
    ring_bell();
    if (!await_agents_stage(SUPERVISOR_DONE, deadline_ns) && !(must_end && end_with_grace()))
        return SMOLDER_ERROR_TIMEOUT;
    bool failed = deliver && !delivered;
    supervisor_lingers();
    return failed ? SMOLDER_ERROR_DELIVERY : SMOLDER_OK;
}

enum smolder_status supervisor_stop_agent(bool deliver)
{
    /* ThreadSanitizer fails a program that leaves a thread unjoined. */
    enum smolder_status status = stop(deliver, sanitizer_checks_threads());
    role = IDLE;
    return status;
}

void supervisor_stop_watch(void)
{
    if (role == WATCHING)
        supervisor_stop_agent(false);
}

void supervisor_pause(void)
{
    stop(stage > WAITING, true);
}

bool supervisor_resume(struct error *error)
{
    if (supervisor_lingers())
        return error_set(error, "the agent was too busy to make way");
    return role == IDLE || start(error);
}

/* Starting a thread changes the loader's tables, so not while the loader is the caller. */
static bool child_is_ready(uint64_t bytes, const void *caller)
{
    return !*home_absence && (bytes || recorder_current()) &&
           (atomic_fetch_add(bytes_while_dormant, bytes) + bytes >= CHILD_BYTES ||
            system_now() - process_born_ns() >= CHILD_AGE_NS) &&
           !loader_holds(caller) && process_is_own();
}

void supervisor_rouse(bool urgent, uint64_t bytes, const void *caller)
{
    int saved_errno = errno;
    if (home_is_dormant() && (urgent || child_is_ready(bytes, caller)) && start_thread() != 0)
        setbacks_notice("a forked child could not start its agent's thread");
    errno = saved_errno;
}

/* A child may inherit the loader's locks from another thread, and root's children tend to give up
 * the right to read the agent library, so load it first. A fork handler cannot: libraries register
 * handlers of their own as they load. */
void supervisor_prepare_fork(void)
{
    static _Atomic bool waited;
    if (process.running && role == RUNNING_AGENT && !waited && process_born_ns() &&
        (is_loading() || own_threads_have_company() || system_call(SYS_geteuid) == 0)) {
        supervisor_await_agent(system_now() + SUPERVISOR_LOAD_WAIT_NS);
        waited = true;
    }
}

void supervisor_fork(enum fork_step step)
{
    static _Thread_local bool fork_tore_loader;
    if (step == FORK_BEFORE) {
        /* A child cannot use a loader that was copied in the middle of a dlopen. */
        bool closed = gate_close(is_loading() ? SUPERVISOR_LOAD_WAIT_NS : GATE_PATIENCE_NS);
        fork_tore_loader = !closed && stage == LOADING;
        return;
    }
    if (step == FORK_IN_PARENT) {
        gate_open();
        return;
    }
    loader_is_torn |= fork_tore_loader;
    gate_reset();
    own_threads_after_fork();
    log_queue_after_fork();
    reset();
    if (process.running && role != IDLE) {
        watch_main_thread();
        *home_dormant = role == RUNNING_AGENT && !loader_is_torn;
    }
}
