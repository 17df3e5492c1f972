#include "instrument/time/blocking.h"

#include "instrument/runtime/system.h"

/* Each takes at most six integers or pointers. Calls that libc makes from a larger function of
 * its own, such as fgets and pthread_cond_wait, need no hook: that function saves the register. */
// clang-format off
#define BLOCKING_CALLS(X)                                                                       \
    X(read) X(__read_chk) X(readv) X(pread) X(pread64) X(write) X(writev) X(pwrite) X(pwrite64) \
    X(recv) X(recvfrom) X(recvmsg) X(send) X(sendto) X(sendmsg) X(accept) X(accept4) X(connect) \
    X(poll) X(__poll_chk) X(select) X(epoll_wait) X(nanosleep) X(clock_nanosleep) X(usleep)     \
    X(pause) X(wait) X(waitpid) X(wait4) X(fsync) X(fdatasync) X(flock)
// clang-format on

#define PARAMETERS (long a, long b, long c, long d, long e, long f)
#define CALL(pointer) atomic_load_explicit(&(pointer), memory_order_relaxed)(a, b, c, d, e, f)

typedef long call PARAMETERS;

#define DEFINE_HOOK(name)                              \
    static call first_##name;                          \
    static call *_Atomic target_##name = first_##name; \
    static call *_Atomic next_##name;                  \
    static long first_##name PARAMETERS                \
    {                                                  \
        find_next();                                   \
        return CALL(next_##name);                      \
    }                                                  \
    static long framed_##name PARAMETERS               \
    {                                                  \
        long result = CALL(next_##name);               \
        processor_save_frame_pointer();                \
        return result;                                 \
    }                                                  \
    EXPORT call hook_##name __asm__(#name);            \
    long hook_##name PARAMETERS                        \
    {                                                  \
        return CALL(target_##name);                    \
    }

#define FIND(name) next_##name = system_find_next(#name);
#define SWITCH(name) target_##name = on ? framed_##name : next_##name;

static void find_next(void);

BLOCKING_CALLS(DEFINE_HOOK)

static void find_next(void)
{
    static atomic_bool found;
    if (found)
        return;
    BLOCKING_CALLS(FIND)
    found = true;
}

void blocking_switch(bool on)
{
    find_next();
    BLOCKING_CALLS(SWITCH)
}
