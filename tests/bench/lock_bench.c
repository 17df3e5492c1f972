/* The cost of the hook on an uncontended pthread mutex, with the mutex profile off and on. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>

#include "tests/bench/timing.h"

typedef int lock_call(pthread_mutex_t *);

static lock_call *volatile libc_lock, *volatile measured;

static int empty_hook(pthread_mutex_t *mutex)
{
    return libc_lock(mutex);
}

static void lock_and_unlock(int rounds)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; i < rounds; i++) {
        measured(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static double cost_of(lock_call *call)
{
    measured = call;
    return best_ns(lock_and_unlock);
}

static void compare(const char *profiles)
{
    start_profiling(profiles);
    double plain = cost_of(libc_lock), empty = cost_of(empty_hook);
    double ours = cost_of(pthread_mutex_lock);
    printf("lock and unlock with SMOLDER_PROFILES=%s: %.1f ns, %+.1f ns on libc, %.2f times an "
           "empty hook\n",
           profiles, ours, ours - plain, ours / empty);
    smolder_stop();
}

int main(void)
{
    libc_lock = dlsym(dlopen(LIBC_SO, RTLD_LAZY), "pthread_mutex_lock");
    compare("cpu");
    compare("cpu,mutex");
    return 0;
}
