#include "instrument/unwind/workspace.h"

#include <errno.h>
#include <sys/mman.h>

#include "instrument/runtime/system.h"
#include "instrument/unwind/unwind.h"
#include "instrument/unwind/x86_64.h"

enum { STACK_SIZE = 256 << 10 };

/* The lock's word is its holder's thread id and these. */
enum {
    LOCK_HOLDER = (1 << 28) - 1,
    LOCK_AWAITED = 1 << 28,
    LOCK_STALLED = 1 << 29, /* someone gave up on this holder, so nobody else need wait */
    LOCK_FORKING = 1 << 30, /* held across fork, with no job running */
};

/* A job takes microseconds, so these run out only if its thread is kept off the processors. A
 * forking holder may itself be waiting for an allocator's lock that the waiter holds. */
#define JOB_PATIENCE (50 * NS_PER_MS)
#define FORKING_PATIENCE (2 * NS_PER_MS)
#define BEFORE_FORK_PATIENCE (250 * NS_PER_MS)

/* In a page that the kernel wipes in a child, even one made by _Fork or a raw clone. */
static _Atomic uint32_t *lock;
static char *stack_top;

bool workspace_prepare(void)
{
    if (lock)
        return true;
    char *memory = system_map(2 * SYSTEM_PAGE + STACK_SIZE);
    if (!memory)
        return false;
    system_call(SYS_madvise, memory, SYSTEM_PAGE, MADV_WIPEONFORK);
    system_call(SYS_mprotect, memory + SYSTEM_PAGE, SYSTEM_PAGE, PROT_NONE);
    stack_top = memory + 2 * SYSTEM_PAGE + STACK_SIZE;
    lock = (_Atomic uint32_t *)memory;
    return true;
}

/* Acquire pairs with the exchange in release, and publishes all that jobs wrote. */
static bool acquire(uint32_t holder, bool for_fork)
{
    int64_t start = 0;
    for (;;) {
        uint32_t seen = 0;
        if (atomic_compare_exchange_strong_explicit(lock, &seen, holder, memory_order_acquire,
                                                    memory_order_relaxed))
            return true;
        if ((seen & LOCK_HOLDER) == (holder & LOCK_HOLDER) || (seen & LOCK_STALLED && !for_fork))
            return false;
        if (!start)
            start = system_now();
        int64_t patience = for_fork              ? BEFORE_FORK_PATIENCE
                           : seen & LOCK_FORKING ? FORKING_PATIENCE
                                                 : JOB_PATIENCE;
        if (system_now() >= start + patience) {
            atomic_compare_exchange_strong(lock, &seen, seen | LOCK_STALLED);
            return false;
        }
        if (atomic_compare_exchange_strong(lock, &seen, seen | LOCK_AWAITED))
            system_wait(lock, seen | LOCK_AWAITED, start + patience);
    }
}

static void release(void)
{
    if (atomic_exchange_explicit(lock, 0, memory_order_release) & LOCK_AWAITED)
        system_wake(lock);
}

static bool is_held_for_fork_by(uint32_t thread)
{
    /* Relaxed: only `thread` itself writes such a value. */
    uint32_t seen = atomic_load_explicit(lock, memory_order_relaxed);
    return (seen & (LOCK_HOLDER | LOCK_FORKING)) == (thread | LOCK_FORKING);
}

bool workspace_run(void (*job)(void *), void *argument)
{
    uint64_t mask = system_block_signals();
    uint32_t thread = (uint32_t)system_call(SYS_gettid);
    /* Other fork handlers allocate while we hold the lock. */
    bool borrowed = is_held_for_fork_by(thread);
    bool held = borrowed || acquire(thread, false);
    if (held) {
        if (borrowed)
            atomic_fetch_and(lock, ~(uint32_t)LOCK_FORKING);
        int saved_errno = errno;
        machine_call_on_stack(job, argument, stack_top);
        errno = saved_errno;
        if (borrowed)
            atomic_fetch_or(lock, LOCK_FORKING);
        else
            release();
    }
    system_restore_signals(mask);
    return held;
}

void unwind_before_fork(void)
{
    if (lock)
        acquire((uint32_t)system_call(SYS_gettid) | LOCK_FORKING, true);
}

void unwind_after_fork(bool in_child)
{
    if (lock && (in_child || is_held_for_fork_by((uint32_t)system_call(SYS_gettid))))
        release();
}
