#include "instrument/time/create.h"

#include <pthread.h>
#include <threads.h>

#include "instrument/signals/masks.h"
#include "instrument/time/timing.h"

static int (*_Atomic next_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *),
                                          void *);
static int (*_Atomic next_thrd_create)(thrd_t *, thrd_start_t, void *);

void create_find_next(void)
{
    next_thrd_create = system_find_next("thrd_create");
    next_pthread_create = system_find_next("pthread_create");
}

/* The entry carries the arguments, since a call to free would give the thread a malloc arena. */
static struct timed_thread *reserve(void *routine, void *argument, bool inherits_mask)
{
    if (!next_pthread_create)
        create_find_next();
    if (!threads_are_tracked() || this_thread.excluded)
        return NULL;
    uint64_t kept_open = inherits_mask ? masks_kept_open() : 0;
    lock_take(&local.threads_lock, true);
    struct timed_thread *thread = threads_reserve();
    lock_release(&local.threads_lock);
    if (thread) {
        thread->routine = routine;
        thread->argument = argument;
        thread->kept_open = kept_open;
    }
    return thread;
}

static void cancel_reservation(struct timed_thread *thread)
{
    lock_take(&local.threads_lock, true);
    threads_release(thread);
    lock_release(&local.threads_lock);
}

/* These end in a tail call, so that no frame of ours stays on the thread's stack. */
static void *run_posix_thread(void *reserved)
{
    struct timed_thread *thread = reserved;
    void *(*routine)(void *) = thread->routine;
    void *argument = thread->argument;
    timing_begin_thread(thread);
    return routine(argument);
}

static int run_c_thread(void *reserved)
{
    struct timed_thread *thread = reserved;
    thrd_start_t routine = thread->routine;
    void *argument = thread->argument;
    timing_begin_thread(thread);
    return routine(argument);
}

static bool inherits_mask(const pthread_attr_t *attributes)
{
    sigset_t mask;
    return !attributes || pthread_attr_getsigmask_np(attributes, &mask) != 0;
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument)
{
    struct timed_thread *thread = reserve(routine, argument, inherits_mask(attributes));
    if (!thread)
        return next_pthread_create(id, attributes, routine, argument);
    int result = next_pthread_create(id, attributes, run_posix_thread, thread);
    if (result != 0)
        cancel_reservation(thread);
    return result;
}

EXPORT int thrd_create(thrd_t *id, thrd_start_t routine, void *argument)
{
    struct timed_thread *thread = reserve(routine, argument, true);
    if (!thread)
        return next_thrd_create(id, routine, argument);
    int result = next_thrd_create(id, run_c_thread, thread);
    if (result != thrd_success)
        cancel_reservation(thread);
    return result;
}
