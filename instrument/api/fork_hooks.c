#include "instrument/api/fork_hooks.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "instrument/embed/fork_gate.h"
#include "instrument/embed/supervisor.h"
#include "instrument/embed/thread_pause.h"
#include "instrument/heap/next_allocator.h"
#include "instrument/os/fork_wiped.h"
#include "instrument/os/interpose.h"
#include "instrument/os/loader.h"
#include "instrument/os/own_threads.h"
#include "instrument/os/sanitizers.h"
#include "instrument/os/this_thread.h"
#include "instrument/recorder/connection.h"
#include "instrument/recorder/control.h"
#include "instrument/recorder/recorder.h"

INTERPOSE(fork);
INTERPOSE(daemon);

/* Attaching and detaching hold the loader's locks, and change what the sources' handlers see. */
static bool waits_for_tracer;

static void before(void)
{
    int saved_errno = errno;
    if (waits_for_tracer)
        gate_close(GATE_ATTACH_PATIENCE_NS);
    sources_fork(FORK_BEFORE);
    supervisor_fork(FORK_BEFORE);
    connection_fork(FORK_BEFORE);
    recorder_before_fork();
    connection_await_sending();
    unwind_before_fork();
    errno = saved_errno;
}

static void after(enum fork_step step)
{
    int saved_errno = errno;
    /* Both sides draw, so that siblings get different seeds. */
    uint64_t seed = thread_random();
    if (step == FORK_IN_CHILD) {
        fork_wiped_after_fork();
        process_note_birth();
        thread_seed_process(seed);
        recorder_in_child();
    }
    unwind_after_fork(step == FORK_IN_CHILD);
    connection_fork(step);
    supervisor_fork(step);
    sources_fork(step);
    errno = saved_errno;
}

static void after_in_parent(void)
{
    after(FORK_IN_PARENT);
    if (waits_for_tracer)
        gate_open();
}

static void after_in_child(void)
{
    after(FORK_IN_CHILD);
}

void fork_prepare(void)
{
    static bool registered;
    if (registered)
        return;
    /* The allocator's handlers must be older than ours, so that they run after ours has waited
     * for our threads, which allocate. jemalloc registers its own at the first malloc. */
    next.free(next.malloc(1));
    waits_for_tracer = loader_brought_us_late();
    registered = pthread_atfork(before, after_in_parent, after_in_child) == 0;
}

/* No fork handler may start a thread. */
static void resume_in_child(void)
{
    if (process.running && process_born_ns())
        sources_run_threads(true);
}

struct hiding {
    bool paused;
    const char *childs_prohibition; /* of threads, or NULL */
};

/* In a child, leak checkers would miss our threads, and report their blocks. And ThreadSanitizer
 * ends a child that starts a thread, if its parent had several. So does QEMU 7. */
static struct hiding hide_threads(void)
{
    if (!sanitizers_are_watching() && !fork_wiped_is_emulated())
        return (struct hiding){0};
    struct hiding hiding = {.paused = own_threads_are_running() && threads_pause()};
    if (sanitizer_checks_threads())
        hiding.childs_prohibition =
            "under ThreadSanitizer, a forked child has no agent inside it and no wall profile; "
            "`smolder run` and the sidecar need no thread for the other profiles";
    else if (fork_wiped_is_emulated() && (own_threads_are_running() || own_threads_have_company()))
        hiding.childs_prohibition =
            "under QEMU 7, a child that was forked from several threads has no agent inside it and "
            "no wall profile; `smolder run` and the sidecar need no thread for the other profiles";
    return hiding;
}

static void end_hiding(struct hiding hiding, bool in_child)
{
    if (in_child && hiding.childs_prohibition)
        threads_start_no_more(hiding.childs_prohibition);
    if (hiding.paused && in_child)
        control_unlock();
    else if (hiding.paused)
        threads_resume();
    if (in_child)
        resume_in_child();
}

EXPORT pid_t fork(void)
{
    supervisor_prepare_fork();
    struct hiding hiding = hide_threads();
    pid_t child = NEXT(fork)();
    end_hiding(hiding, child == 0);
    return child;
}

/* libc's own call to fork passes no hook. */
EXPORT int daemon(int keep_folder, int keep_descriptors)
{
    struct hiding hiding = hide_threads();
    long parent = hiding.paused || hiding.childs_prohibition ? system_call(SYS_getpid) : 0;
    int result = NEXT(daemon)(keep_folder, keep_descriptors);
    /* It can also fail in the child. */
    end_hiding(hiding, result == 0 || (parent && parent != system_call(SYS_getpid)));
    return result;
}
