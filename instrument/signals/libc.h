/* The functions that come after this folder's hooks, and masks as the kernel sees them. */
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "instrument/runtime/system.h"

struct signal_functions {
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    sighandler_t (*signal)(int, sighandler_t);
    sighandler_t (*sysv_signal)(int, sighandler_t);
    int (*siginterrupt)(int, int);
    int (*sigaltstack)(const stack_t *, stack_t *);
    int (*pthread_sigmask)(int, const sigset_t *, sigset_t *);
    int (*sigpending)(sigset_t *);
    int (*sigtimedwait)(const sigset_t *, siginfo_t *, const struct timespec *);
    int (*signalfd)(int, const sigset_t *, int);
    int (*sigsuspend)(const sigset_t *);
    int (*ppoll)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *);
    int (*__ppoll_chk)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);
    int (*pselect)(int, fd_set *, fd_set *, fd_set *, const struct timespec *, const sigset_t *);
    int (*epoll_pwait)(int, struct epoll_event *, int, int, const sigset_t *);
    int (*epoll_pwait2)(int, struct epoll_event *, int, const struct timespec *, const sigset_t *);
};

/* The first call, which is made at load at the latest, asks the loader. */
const struct signal_functions *signals_libc(void);

static inline uint64_t signal_bit(int number)
{
    return number > 0 && number < NSIG ? UINT64_C(1) << (number - 1) : 0;
}

static inline uint64_t signal_bits(const sigset_t *set)
{
    return set->__val[0];
}

static inline void signal_set_bits(sigset_t *set, uint64_t bits)
{
    set->__val[0] = bits;
}

static inline uint64_t signal_current_mask(void)
{
    uint64_t mask = 0;
    system_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}
