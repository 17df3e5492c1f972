#include "instrument/time/timing.h"

#include <limits.h>
#include <pthread.h>
#include <sys/single_threaded.h>

#include "instrument/link/link.h"
#include "instrument/runtime/keeper.h"
#include "instrument/signals/masks.h"
#include "instrument/signals/stacks.h"
#include "instrument/time/blocking.h"
#include "instrument/time/cpu.h"
#include "instrument/time/create.h"
#include "instrument/time/mutex.h"
#include "instrument/time/points.h"
#include "instrument/time/wall.h"

#define REVIEW_EVERY_NS (250 * NS_PER_MS)

enum {
    REVIEWED_AT_ONCE = 64,
    KEYS_WITHOUT_MALLOC = 32, /* glibc keeps this many values in the thread itself */
};

static pthread_key_t exit_key;
static bool have_exit_key;
static bool counting; /* under the lock */
static _Atomic int64_t next_review_ns;
static _Thread_local uint8_t exit_rounds;

static bool uses_points(void)
{
    return process.settings.clock == PROFILE_CLOCK_POINTS;
}

static void begin(struct timed_thread *thread, bool is_new)
{
    if (uses_points())
        points_begin_thread(thread, is_new);
    else
        cpu_begin_thread(thread, is_new);
}

static void settle(struct timed_thread *thread, bool is_last)
{
    if (uses_points())
        points_read_clocks(thread, is_last);
    else
        cpu_settle_thread(thread);
}

static void forget(struct timed_thread *thread)
{
    cpu_end_thread(thread);
    threads_release(thread);
}

/* Asks to be called again, so that the program's own destructors are sampled. */
static void thread_ended(void *value)
{
    if (++exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1 &&
        pthread_setspecific(exit_key, value) == 0)
        return;
    struct timed_thread *thread = this_thread.timed;
    if (!thread || !local.born_ns)
        return;
    lock_take(&local.threads_lock, true);
    if (counting)
        settle(thread, true);
    if (!stacks_take_back())
        thread->signal_stack = NULL;
    this_thread.timed = NULL;
    forget(thread);
    lock_release(&local.threads_lock);
}

void timing_bind_self(struct timed_thread *thread)
{
    threads_bind(thread);
    if (have_exit_key && exit_key < KEYS_WITHOUT_MALLOC)
        pthread_setspecific(exit_key, thread);
}

/* Under the lock. Takes a reserved entry or NULL; returns whether the entry is a fresh one. */
static bool enrol_self(struct timed_thread *reserved)
{
    pid_t id = (pid_t)system_call(SYS_gettid);
    struct timed_thread *found = this_thread.timed ? this_thread.timed : threads_find_unbound(id);
    if (found && reserved)
        threads_release(reserved);
    struct timed_thread *thread = found ? found : reserved ? reserved : threads_reserve();
    if (!thread)
        return false;
    timing_bind_self(thread);
    thread->id = id;
    if (!uses_points())
        cpu_equip_self(local.threads_lock.signal_mask);
    return !found;
}

void timing_begin_thread(struct timed_thread *reserved)
{
    if (have_exit_key && exit_key >= KEYS_WITHOUT_MALLOC) {
        this_thread.excluded = true;
        pthread_setspecific(exit_key, reserved);
        this_thread.excluded = false;
    }
    lock_take(&local.threads_lock, true);
    uint64_t *mask = &local.threads_lock.signal_mask;
    *mask = masks_begin_thread(*mask, reserved->kept_open);
    if (enrol_self(reserved) && counting)
        begin(this_thread.timed, true);
    lock_release(&local.threads_lock);
}

void timing_notice_self(void)
{
    if (!threads_are_tracked() || this_thread.excluded)
        return;
    if (unlikely(!this_thread.timed) && !exit_rounds && process_is_own()) {
        lock_take(&local.threads_lock, true);
        if (counting && enrol_self(NULL))
            begin(this_thread.timed, false);
        lock_release(&local.threads_lock);
    }
}

void timing_review(int64_t now_ns)
{
    static uint32_t cursor;
    if (now_ns < atomic_load_explicit(&next_review_ns, memory_order_relaxed) ||
        !threads_are_tracked() || !lock_take(&local.threads_lock, false))
        return;
    next_review_ns = now_ns + REVIEW_EVERY_NS;
    uint32_t count = counting && process_is_own() ? threads_count() : 0;
    if (count && !uses_points())
        cpu_review_signal();
    for (uint32_t i = 0; i < count && i < REVIEWED_AT_ONCE; i++) {
        struct timed_thread *thread = threads_at(cursor++ % count);
        if (!thread->id)
            continue;
        if (threads_cpu_time(thread->id) < 0) /* it ended without our destructor */
            forget(thread);
        else if (uses_points())
            points_read_clocks(thread, false);
        else
            cpu_review_thread(thread);
    }
    lock_release(&local.threads_lock);
}

void timing_find_next(void)
{
    signals_libc();
    create_find_next();
    mutex_switch(false);
    blocking_switch(false);
}

void timing_start(void)
{
    mutex_switch(process_has(SEGMENT_HAS_MUTEX));
    if (!threads_are_tracked())
        return;
    lock_take(&local.threads_lock, true);
    if (!uses_points())
        cpu_start();
    enrol_self(NULL);
    counting = true;
    for (uint32_t i = 0; i < threads_count(); i++) {
        if (threads_at(i)->id)
            begin(threads_at(i), false);
    }
    lock_release(&local.threads_lock);
    if (process_has(SEGMENT_HAS_WALL) && !uses_points()) {
        blocking_switch(true);
        wall_start();
    }
}

bool timing_prepare(uint32_t features)
{
    if (!(features & (SEGMENT_HAS_CPU | SEGMENT_HAS_WALL)))
        return true;
    if (!threads_prepare())
        return false;
    if (!have_exit_key)
        have_exit_key = pthread_key_create(&exit_key, thread_ended) == 0;
    if (__libc_single_threaded)
        return true;
    lock_take(&local.threads_lock, true);
    bool listed = threads_discover();
    lock_release(&local.threads_lock);
    if (!listed)
        log_warn("cannot read /proc/self/task, so threads that are already running are missing "
                 "from time profiles until they allocate");
    return true;
}

static void settle_all(bool is_last)
{
    lock_take(&local.threads_lock, true);
    for (uint32_t i = 0; counting && i < threads_count(); i++) {
        struct timed_thread *thread = threads_at(i);
        if (!thread->id)
            continue;
        if (is_last)
            cpu_end_thread(thread);
        settle(thread, is_last);
    }
    if (counting && !uses_points()) {
        cpu_settle_process();
        if (is_last)
            cpu_stop();
    }
    counting = counting && !is_last;
    lock_release(&local.threads_lock);
}

void timing_settle(void)
{
    if (!threads_are_tracked())
        return;
    wall_flush();
    settle_all(false);
}

void timing_stop(void)
{
    mutex_switch(false);
    blocking_switch(false);
    if (!threads_are_tracked())
        return;
    wall_stop();
    settle_all(true);
}

void timing_pause(void)
{
    wall_stop();
}

void timing_resume(void)
{
    if (process_has(SEGMENT_HAS_WALL) && !uses_points())
        wall_start();
}

void timing_before_fork(void)
{
    masks_before_fork();
}

void timing_after_fork(bool in_child)
{
    masks_after_fork(in_child);
    if (!in_child)
        return;
    wall_after_fork();
    cpu_after_fork();
    threads_after_fork();
    counting = threads_are_tracked();
    if (!counting)
        return;
    lock_take(&local.threads_lock, true);
    enrol_self(NULL);
    if (this_thread.timed)
        begin(this_thread.timed, false);
    lock_release(&local.threads_lock);
}

void timing_resume_in_child(void)
{
    bool has_wall = process_has(SEGMENT_HAS_WALL) && !uses_points();
    if (!process.running || !local.born_ns)
        return;
    if (has_wall || process.settings.dump_signal)
        keeper_start_awaited();
    if (has_wall)
        wall_start();
}
