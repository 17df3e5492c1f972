#include "agent/attach/sandbox_check.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/ptrace.h>

#include "agent/attach/remote.h"
#include "agent/attach/safe_moment.h"
#include "base/seccomp_steps.h"

/* Those of the loader, of malloc, and of the library with any profile. */
/* clang-format off */
static const int calls[] = {
    TRACEE_START_CALLS, SYS_brk, SYS_capget, SYS_clock_getres, SYS_clock_gettime, SYS_clone3,
    SYS_close, SYS_close_range, SYS_connect, SYS_exit, SYS_fcntl, SYS_flock, SYS_fstat,
    SYS_ftruncate, SYS_futex, SYS_getcwd, SYS_getdents64, SYS_getpid, SYS_getppid, SYS_getrandom,
    SYS_gettid, SYS_madvise, SYS_memfd_create, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munlock,
    SYS_munmap, SYS_newfstatat, SYS_openat, SYS_pipe2, SYS_prctl, SYS_pread64, SYS_prlimit64,
    SYS_process_vm_readv, SYS_read, SYS_readlinkat, SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_rt_tgsigqueueinfo, SYS_sendmsg,
    SYS_set_robust_list, SYS_sigaltstack, SYS_socket, SYS_timer_create, SYS_timer_delete,
    SYS_timer_settime, SYS_mincore, SYS_eventfd2, SYS_geteuid, SYS_getsockopt, SYS_kill,
    SYS_rt_sigqueueinfo, SYS_sched_getscheduler, SYS_tgkill, SYS_clone,
};
/* clang-format on */

#define RISK                                                                                      \
    ". If you know that it only returns errors, as the default filters of Docker and Podman do, " \
    "add --despite-seccomp"

static bool check_filters(pid_t thread, struct error *error)
{
    static struct sock_filter steps[BPF_MAXINSNS];
    for (uintptr_t index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, (void *)index, steps);
        if (length < 0)
            return (errno == ENOENT && index) || errno == ESRCH ||
                   error_set(error, "it has a seccomp filter that may kill it for smolder's system "
                                    "calls, and only root outside a sandbox can read one" RISK);
        struct sock_fprog filter = {(unsigned short)length, steps};
        for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
            if (seccomp_steps_may_kill(&filter, TRACEE_AUDIT_ARCH, (uint32_t)calls[i]))
                return error_set(error,
                                 "its seccomp filter may kill it for system call %d, which smolder "
                                 "makes; start it with \"smolder run\", or take that risk with "
                                 "--despite-seccomp",
                                 calls[i]);
        }
    }
}

static bool check_thread(const struct target *target, pid_t id, struct error *error)
{
    struct held_thread thread;
    enum thread_stop stop = held_thread_seize(&thread, id);
    if (stop == STOP_TIMEOUT)
        return error_set(error, "thread %d does not stop to have its seccomp filter read", id);
    if (stop == STOP_GONE)
        return id != target->id || target_explain_refusal(target, errno, error);
    bool is_harmless = check_filters(id, error);
    safe_moment_mend_transfer(target, &thread);
    held_thread_release(&thread);
    return is_harmless;
}

/* Neighbours with as many filters are taken to have the same ones, which spares them a stop.
 * Before Linux 5.9 there is no count. */
bool sandbox_check(const struct target *target, struct error *error)
{
    bool ok = true;
    long checked_count = -1;
    DIR *threads = opendir(remote_path(target->pid, "task").text);
    for (pid_t id; ok && (id = remote_next_number(threads)) > 0;) {
        char status[8192];
        remote_file(remote_path(id, "status"), status, sizeof status);
        long mode = strtol(remote_field(status, "Seccomp"), NULL, 10);
        long count = strtol(remote_field(status, "Seccomp_filters"), NULL, 10);
        if (mode == SECCOMP_MODE_STRICT) {
            ok = error_set(error, "it is in seccomp's strict mode, and any call would kill it");
        } else if (mode == SECCOMP_MODE_FILTER && (!count || count != checked_count) &&
                   remote_field(status, "State")[0] != 'Z') {
            ok = check_thread(target, id, error);
            checked_count = count;
        }
    }
    if (threads)
        closedir(threads);
    return ok;
}
