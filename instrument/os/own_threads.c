#include "instrument/os/own_threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor_table.h"
#include "instrument/os/newer_libc.h"
#include "instrument/os/own_arenas.h"
#include "instrument/os/own_stacks.h"
#include "instrument/os/sanitizers.h"
#include "instrument/os/seccomp_filter.h"
#include "instrument/os/this_thread.h"

enum { MOST_AT_ONCE = 32 };

/* Never more than there really are, so that own_threads_are_alone errs towards false. */
static _Atomic uint32_t count, changes;

/* libc's count of all threads, which it keeps for debuggers; NULL if it has none. */
static const _Atomic unsigned *libc_count;
/* The last thread that one of the program's started for us. The others inherit from such. */
static _Atomic pid_t witness;
static _Atomic uint32_t unjoined; /* of those that own_thread_start made */
static const char *_Atomic prohibition, *_Atomic real_time_prohibition;
static _Atomic bool keeps_memory;
static _Thread_local uint8_t depth; /* of own_thread_begin */

/* For their CPU time. */
static _Atomic pid_t running[MOST_AT_ONCE];
static _Atomic int64_t ended_cpu_ns;
static _Thread_local _Atomic pid_t *own_place;

void own_threads_prepare(void)
{
    libc_count = dlvsym(RTLD_DEFAULT, "__nptl_nthreads", "GLIBC_PRIVATE");
    own_arenas_prepare();
}

void own_threads_forbid(const char *reason)
{
    prohibition = reason;
}

void own_threads_forbid_in_real_time(const char *reason)
{
    real_time_prohibition = reason;
}

const char *own_threads_prohibition(void)
{
    return prohibition;
}

void own_thread_begin(void)
{
    if (depth++)
        return;
    this_thread.excluded = this_thread.is_ours = true;
    sanitizers_ignore_thread(true);
    count++;
    changes++;
    pid_t id = (pid_t)system_call(SYS_gettid);
    for (size_t i = 0; i < MOST_AT_ONCE && !own_place; i++) {
        if (atomic_compare_exchange_strong(&running[i], &(pid_t){0}, id))
            own_place = &running[i];
    }
}

/* Read in the order that may count an ending thread twice, but never misses it. */
int64_t own_threads_cpu_time(void)
{
    int64_t total_ns = 0;
    for (size_t i = 0; i < MOST_AT_ONCE; i++) {
        pid_t id = running[i];
        int64_t used_ns = id ? system_thread_cpu_time(id) : 0;
        total_ns += used_ns > 0 ? used_ns : 0;
    }
    return total_ns + ended_cpu_ns;
}

bool own_threads_include(pid_t id)
{
    for (size_t i = 0; i < MOST_AT_ONCE; i++) {
        if (running[i] == id)
            return true;
    }
    return false;
}

void own_thread_end(void)
{
    if (--depth)
        return;
    ended_cpu_ns += system_read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (own_place)
        *own_place = 0;
    changes++;
    count--;
    sanitizers_ignore_thread(false);
}

static void *run(void *argument)
{
    struct own_thread *thread = argument;
    seccomp_filter_inherit(thread->filters);
    own_thread_begin();
    if (!thread->skips_arena)
        own_arenas_enter();
    pthread_setname_np(pthread_self(), thread->name);
    thread->body();
    own_arenas_leave();
    own_thread_end();
    thread->has_ended = true;
    return NULL;
}

static bool caller_is_real_time(void)
{
    int policy = sched_getscheduler(0);
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

static int create(struct own_thread *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    thread->has_ended = false;
    /* A real-time program must not lend us its priority. */
    if (caller_is_real_time()) {
        pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
        pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
        pthread_attr_setschedparam(&attributes,
                                   &(struct sched_param){0}); /* else it is inherited */
    }
    int result = own_stacks_create(&thread->id, &attributes, run, thread);
    pthread_attr_destroy(&attributes);
    return result;
}

int own_thread_start(struct own_thread *thread)
{
    if (real_time_prohibition && !prohibition && caller_is_real_time())
        prohibition = real_time_prohibition;
    if (prohibition && !depth)
        return EPERM;
    thread->filters = seccomp_filter_bequeath();
    int saved_errno = errno;
    bool was_excluded = this_thread.excluded;
    this_thread.excluded = true;
    /* Through libc, which leaves open the signal that setuid sends to every thread. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int result = create(thread);
    unjoined += result == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    clockid_t clock; /* holds the thread's id, which it may not have run far enough to tell */
    if (result == 0 && !was_excluded && pthread_getcpuclockid(thread->id, &clock) == 0)
        witness = ~(clock >> 3);
    this_thread.excluded = was_excluded;
    thread_ask_for_visit();
    errno = saved_errno;
    return result;
}

void own_threads_keep_memory(void)
{
    keeps_memory = true;
}

void own_thread_join(struct own_thread *thread)
{
    bool keeps = keeps_memory;
    while (keeps && !thread->has_ended)
        system_wait(&thread->has_ended, false, system_now() + NS_PER_MS);
    if (!keeps)
        own_stacks_join(thread->id, NULL);
    unjoined--;
}

struct errand {
    void *(*routine)(void *);
    void *argument;
    _Atomic uint32_t taken;
};

static void *run_errand(void *argument)
{
    struct errand *given = argument, errand = {given->routine, given->argument, 0};
    own_thread_begin();
    own_arenas_enter();
    given->taken = 1;
    system_wake(&given->taken);
    void *result = errand.routine(errand.argument);
    own_arenas_leave();
    own_thread_end();
    return result;
}

int own_thread_create(pthread_t *id, void *(*routine)(void *), void *argument)
{
    struct errand errand = {routine, argument, 0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int result = own_stacks_create(id, &attributes, run_errand, &errand);
    pthread_attr_destroy(&attributes);
    while (result == 0 && !errand.taken)
        system_wait(&errand.taken, 0, 0);
    return result;
}

int own_thread_leave_descriptors(void)
{
    int failure = descriptor_table_leave();
    if (failure)
        return failure;
    /* Libraries write to these numbers, so no socket of ours may get one. */
    for (int number = 0; number <= STDERR_FILENO; number++) {
        if (open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            system_call(SYS_eventfd2, 0, O_CLOEXEC | O_NONBLOCK);
    }
    return 0;
}

/* This opens nothing: in /proc, the folder has a link for each thread and two more. */
static uint64_t kernel_count(void)
{
    struct stat threads = {0};
    return system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) == 0
               ? threads.st_nlink - 2
               : UINT64_MAX;
}

/* The main thread stays in that count after its end, when its `exe` can no longer be read. */
static bool kernel_has_only(uint32_t ours)
{
    char target;
    return kernel_count() == ours + 1 && readlinkat(AT_FDCWD, "/proc/self/exe", &target, 1) < 0 &&
           errno == ENOENT;
}

bool own_threads_are_alone(void)
{
    uint32_t before = changes, ours = count;
    return (libc_count ? *libc_count == ours : kernel_has_only(ours)) && before == changes;
}

bool own_threads_are_bereft(void)
{
    uint32_t before = changes, ours = count;
    return libc_count && kernel_has_only(ours) && *libc_count > ours && before == changes;
}

/* Ours count from their creation, though they may not have run yet. */
bool own_threads_have_company(void)
{
    uint32_t begun = count, created = unjoined;
    if (libc_is_single_threaded())
        return false;
    return (libc_count ? *libc_count : kernel_count()) > (begun > created ? begun : created) + 1;
}

bool own_threads_can_count(void)
{
    return libc_count || kernel_count() != UINT64_MAX;
}

bool own_threads_are_running(void)
{
    return unjoined;
}

bool own_threads_exist(void)
{
    return witness != 0;
}

static bool read_capabilities(pid_t thread, uint64_t *effective)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread};
    struct __user_cap_data_struct words[2] = {{0}};
    long result = system_call(SYS_capget, &header, words);
    *effective = (uint64_t)words[1].effective << 32 | words[0].effective;
    return result == 0;
}

bool own_threads_differ_in_privilege(void)
{
    uint64_t ours, callers;
    return witness && read_capabilities(witness, &ours) && read_capabilities(0, &callers) &&
           ours != callers;
}

/* Unsharing the address space does nothing, and works only in a process with one thread. */
void own_threads_await_release(void)
{
    int64_t deadline_ns = system_now() + NS_PER_SECOND;
    _Atomic uint32_t never = 0;
    while ((!libc_count || *libc_count == 1) && system_call(SYS_unshare, CLONE_VM) == -EINVAL &&
           system_now() < deadline_ns)
        system_wait(&never, 0, system_now() + NS_PER_MS / 10);
}

void own_threads_after_fork(void)
{
    witness = 0;
    count = unjoined = 0;
    ended_cpu_ns = 0;
    for (size_t i = 0; i < MOST_AT_ONCE; i++)
        running[i] = 0;
    own_stacks_after_fork();
}
