#include "instrument/runtime/fork.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "instrument/heap/next.h"
#include "instrument/heap/sampler.h"
#include "instrument/link/link.h"
#include "instrument/probes/buffers.h"
#include "instrument/runtime/keeper.h"
#include "instrument/runtime/own_threads.h"
#include "instrument/time/timing.h"

static pid_t (*next_fork)(void);

static void before(void)
{
    int saved_errno = errno;
    timing_before_fork();
    keeper_before_fork();
    link_before_fork();
    unwind_before_fork();
    errno = saved_errno;
}

static void after(bool in_child)
{
    int saved_errno = errno;
    /* Both sides draw, so that siblings get different seeds. */
    uint64_t seed = thread_random();
    if (in_child) {
        process_after_fork();
        buffers_after_fork();
        thread_seed_process(seed);
        sampler_reset_cap();
    }
    unwind_after_fork(in_child);
    link_after_fork(in_child);
    keeper_after_fork(in_child);
    timing_after_fork(in_child);
    errno = saved_errno;
}

static void after_in_parent(void)
{
    after(false);
}

static void after_in_child(void)
{
    after(true);
}

void fork_prepare(void)
{
    static bool registered;
    if (registered)
        return;
    /* The allocator's handlers must be older than ours, so that they run after ours has waited
     * for our threads, which allocate. jemalloc registers its own at the first malloc. */
    next.free(next.malloc(1));
    registered = pthread_atfork(before, after_in_parent, after_in_child) == 0;
}

void fork_find_next(void)
{
    next_fork = system_find_next("fork");
}

/* A child may inherit the loader's locks from another thread, and root's children tend to give up
 * the right to read the agent library, so load it first. A fork handler cannot: libraries register
 * handlers of their own as they load. */
EXPORT pid_t fork(void)
{
    static _Atomic bool waited;
    if (!next_fork)
        fork_find_next();
    if (process.running && process_agent_is_inside() && !waited && local.born_ns &&
        (keeper_is_loading() || own_threads_have_company() || system_call(SYS_geteuid) == 0)) {
        keeper_await_agent(system_now() + KEEPER_LOAD_WAIT_NS);
        waited = true;
    }
    pid_t child = next_fork();
    if (child == 0)
        timing_resume_in_child();
    return child;
}

/* libc's own call to fork passes no hook. */
EXPORT int daemon(int keep_folder, int keep_descriptors)
{
    int (*next_daemon)(int, int) = system_find_next("daemon");
    int result = next_daemon(keep_folder, keep_descriptors);
    if (result == 0)
        timing_resume_in_child();
    return result;
}
