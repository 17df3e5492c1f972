/* A seccomp filter may kill for a system call that it does not list. So just before the program
 * installs one, smolder does ahead of time what would later need the rarer calls, and gives up what
 * the filter would kill for. The hook of `syscall` also serves the other calls that concern us. */
#include "instrument/api/sandbox_hooks.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "instrument/api/mlock_hooks.h"
#include "instrument/cpu/io_uring.h"
#include "instrument/cpu/timers.h"
#include "instrument/embed/privilege_hooks.h"
#include "instrument/embed/supervisor.h"
#include "instrument/embed/thread_pause.h"
#include "instrument/maps/proc_sender.h"
#include "instrument/maps/thread_stacks.h"
#include "instrument/os/interpose.h"
#include "instrument/os/own_threads.h"
#include "instrument/os/seccomp_filter.h"
#include "instrument/recorder/recorder.h"
#include "instrument/signals/dispositions.h"
#include "instrument/unwind/memory.h"

/* Both functions take at most this many words. */
#define PARAMETERS (long first, long a, long b, long c, long d, long e, long f)
#define ARGUMENTS (first, a, b, c, d, e, f)

#define MAY_KILL(filter, calls) \
    seccomp_filter_may_kill(filter, calls, sizeof(calls) / sizeof *(calls))

typedef long call PARAMETERS;

INTERPOSE(prctl);
INTERPOSE(syscall);

/* What smolder's threads cannot do without: the first list for the wall profile, and both for an
 * agent inside. */
static const int thread_calls[] = {
    SYS_futex,
    SYS_clock_gettime,
    SYS_openat,
    SYS_pread64,
    SYS_close,
    SYS_close_range,
    SYS_mmap,
    SYS_munmap,
    SYS_mprotect,
    SYS_madvise,
    SYS_gettid,
    SYS_getpid,
    SYS_prctl,
    SYS_exit,
    SYS_rt_sigprocmask,
    SYS_clone,
    SYS_clone3,
    SYS_rseq,
    SYS_set_robust_list,
    SYS_process_vm_readv,
    SYS_sched_getscheduler,
};
static const int agent_calls[] = {
    SYS_read,     SYS_write,      SYS_newfstatat, SYS_fstat,       SYS_fcntl,     SYS_ioctl,
    SYS_lseek,    SYS_getdents64, SYS_readlinkat, SYS_mkdirat,     SYS_renameat,  SYS_unlinkat,
    SYS_eventfd2, SYS_ppoll,      SYS_socket,     SYS_socketpair,  SYS_connect,   SYS_sendto,
    SYS_recvfrom, SYS_getsockopt, SYS_setsockopt, SYS_getsockname, SYS_getrandom, SYS_uname,
    SYS_mremap,   SYS_munlock,    SYS_tgkill,     SYS_sched_yield,
};

/* For live control of an agent inside. */
static const int listening_calls[] = {SYS_bind, SYS_listen, SYS_accept4, SYS_geteuid};

/* libc makes these to start an ordinary thread from a real-time one. */
static const int demotion_calls[] = {SYS_sched_setscheduler, SYS_sched_get_priority_min,
                                     SYS_sched_get_priority_max};

/* To see that the program has been killed, and to follow it. */
static const int watch_calls[] = {SYS_newfstatat, SYS_readlinkat, SYS_rt_sigaction, SYS_tgkill};
static const int tick_calls[] = {SYS_rt_sigreturn, SYS_rt_sigaction};

static bool is_readable(const void *start, size_t size)
{
    for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + size;
         at = (at | (SYSTEM_PAGE - 1)) + 1) {
        if (!memory_is_readable(at))
            return false;
    }
    return true;
}

static _Atomic bool has_filter;

bool sandbox_is_programs_own(void)
{
    return has_filter;
}

/* A thread inherits the filter of the one that starts it. */
static void prepare_for_filter(const struct sock_fprog *filter, bool binds_all_threads)
{
    static const char reason[] =
        "the program's seccomp filter would kill it for the calls of smolder's threads, so there "
        "is no agent inside it and no wall profile from now on; `smolder run` and the sidecar "
        "need no thread for the other profiles";
    if (!process_is_own())
        return;
    bool kills_one = seccomp_filter_may_kill_one_thread(filter);
    if (kills_one)
        supervisor_expect_kills();
    if (MAY_KILL(filter, thread_calls) || (kills_one && MAY_KILL(filter, watch_calls)) ||
        (!process.settings.sidecar[0] && MAY_KILL(filter, agent_calls))) {
        if (binds_all_threads)
            threads_give_up(reason);
        else
            threads_start_no_more(reason);
    }
    if (MAY_KILL(filter, demotion_calls))
        own_threads_forbid_in_real_time(reason);
    if (MAY_KILL(filter, listening_calls) || MAY_KILL(filter, agent_calls))
        supervisor_forbid_listening();
    has_filter = true;
    if (MAY_KILL(filter, tick_calls))
        timers_forbid();
    fork_wiped_prepare();
    recorder_lock(true);
    segments_stop_growing(recorder_current());
    recorder_unlock();
    dispositions_keep_signals_blocked();
    seccomp_filter_obey(filter, binds_all_threads || !own_threads_have_company());
    if (binds_all_threads)
        seccomp_filter_bind_ours();
}

/* Such a program can only end its thread, so ours would keep the process alive. */
static void prepare_for_strict_mode(void)
{
    prepare_for_filter(&seccomp_strict_mode, !own_threads_have_company());
    if (process_is_own())
        system_use_coarse_clocks();
}

/* Programs find out what the kernel offers by calls that must fail. */
__attribute__((noinline, cold)) static void before_seccomp(bool strict, long flags, long address)
{
    const struct sock_fprog *filter = (const struct sock_fprog *)address;
    if (strict && !flags && !filter)
        prepare_for_strict_mode();
    else if (!strict && is_readable(filter, sizeof *filter) && filter->len &&
             is_readable(filter->filter, filter->len * sizeof *filter->filter))
        prepare_for_filter(filter, flags & SECCOMP_FILTER_FLAG_TSYNC);
}

/* Our threads would keep the process alive. */
static void before_thread_exit(void)
{
    if (own_threads_are_running() && !own_threads_have_company() &&
        system_call(SYS_gettid) == process_pid())
        threads_give_up("the main thread ends by a raw system call, so smolder's threads end too");
}

static void before_prctl(long option, long mode, long address)
{
    if (unlikely((int)option == PR_SET_SECCOMP))
        before_seccomp(mode == SECCOMP_MODE_STRICT, 0, mode == SECCOMP_MODE_STRICT ? 0 : address);
}

__attribute__((noinline, cold)) static long name_thread(long name)
{
    long result = ((call *)interpose_next(&interposed_prctl))(PR_SET_NAME, name, 0, 0, 0, 0, 0);
    if ((int)result == 0)
        thread_stacks_name(pthread_self(), (const char *)name);
    return result;
}

EXPORT call hook_prctl __asm__("prctl");
EXPORT call hook_syscall __asm__("syscall");

long hook_prctl PARAMETERS
{
    before_prctl(first, a, b);
    if (unlikely((int)first == PR_SET_DUMPABLE && !a))
        proc_sender_anticipate();
    if (unlikely((int)first == PR_SET_NAME))
        return name_thread(a);
    return ((call *)interpose_next(&interposed_prctl))ARGUMENTS;
}

long hook_syscall PARAMETERS
{
    switch (first) {
    case SYS_io_uring_enter:
        return io_uring_enter_without_ticks(interpose_next(&interposed_syscall), a, b, c, d, e, f);
#ifdef __aarch64__ /* Rust and C++ wait like this, and a wall stack needs the caller */
    case SYS_futex:
        return processor_framed_call(first, a, b, c, d, e, f, interpose_next(&interposed_syscall));
#endif
    case SYS_exit:
        before_thread_exit();
        break;
    case SYS_mlockall:
        return mlock_hooks_lock_all((int)a);
    case SYS_munlockall:
        return mlock_hooks_unlock_all();
    case SYS_unshare:
        return privilege_unshare((int)a);
    case SYS_setns:
        return privilege_setns((int)a, (int)b);
    case SYS_prctl:
        before_prctl(a, b, c);
        break;
    case SYS_seccomp:
        if ((unsigned)a <= SECCOMP_SET_MODE_FILTER)
            before_seccomp((unsigned)a == SECCOMP_SET_MODE_STRICT, (unsigned)b, c);
        break;
    default:
        break;
    }
    return ((call *)interpose_next(&interposed_syscall))ARGUMENTS;
}
