#include "instrument/signals/libc.h"

static struct signal_functions functions;
static atomic_bool found; /* release publishes `functions` */

#define FIND(name) (functions.name = system_find_next(#name))

const struct signal_functions *signals_libc(void)
{
    if (likely(atomic_load_explicit(&found, memory_order_acquire)))
        return &functions;
    FIND(sigaction);
    FIND(signal);
    FIND(sysv_signal);
    FIND(siginterrupt);
    FIND(sigaltstack);
    FIND(pthread_sigmask);
    FIND(sigpending);
    FIND(sigtimedwait);
    FIND(signalfd);
    FIND(sigsuspend);
    FIND(ppoll);
    FIND(__ppoll_chk);
    FIND(pselect);
    FIND(epoll_pwait);
    FIND(epoll_pwait2);
    atomic_store_explicit(&found, true, memory_order_release);
    return &functions;
}
