#include "instrument/runtime/own_threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "instrument/runtime/thread.h"

enum { STACK_SIZE = 4 << 20, ROOMY_STACK_SIZE = 64 << 20 };

/* Never more than there really are, so that own_threads_are_alone errs towards false. */
static _Atomic uint32_t count, changes;

void own_thread_begin(void)
{
    this_thread.excluded = true;
    count++;
    changes++;
}

void own_thread_end(void)
{
    changes++;
    count--;
}

static void *run(void *argument)
{
    struct own_thread *thread = argument;
    own_thread_begin();
    pthread_setname_np(pthread_self(), thread->name);
    thread->body();
    own_thread_end();
    return NULL;
}

static int create(struct own_thread *thread, size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    /* A real-time program must not lend us its priority. */
    int policy = sched_getscheduler(0);
    if (policy == SCHED_FIFO || policy == SCHED_RR) {
        pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
        pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
    }
    int result = pthread_create(&thread->id, &attributes, run, thread);
    pthread_attr_destroy(&attributes);
    return result;
}

int own_thread_start(struct own_thread *thread)
{
    int saved_errno = errno;
    bool was_excluded = this_thread.excluded;
    this_thread.excluded = true;
    /* Through libc, which leaves open the signal that setuid sends to every thread. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int result = create(thread, STACK_SIZE);
    if (result == EINVAL) /* the program's thread-locals did not fit */
        result = create(thread, ROOMY_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    this_thread.excluded = was_excluded;
    errno = saved_errno;
    return result;
}

int own_thread_leave_descriptors(void)
{
    if (close_range(0, ~0u, CLOSE_RANGE_UNSHARE) != 0)
        return errno;
    /* Libraries write to these numbers, so no socket of ours may get one. */
    for (int number = 0; number <= STDERR_FILENO; number++) {
        if (open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            system_call(SYS_eventfd2, 0, O_CLOEXEC | O_NONBLOCK);
    }
    return 0;
}

/* This opens nothing. The folder has a link for each thread and two more, and the main thread
 * stays in it after its end, when its `exe` can no longer be read. */
bool own_threads_are_alone(void)
{
    uint32_t before = changes, ours = count;
    struct stat threads;
    char target;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 2 + ours + 1 &&
           readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT && before == changes;
}

void own_threads_after_fork(void)
{
    count = 0;
}
