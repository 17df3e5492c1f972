/* What Chromium's zygote does: it makes sure that it has one thread, and forks children that shut
 * themselves in. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/hazards/programs/scenario.h"

#define ALLOW(name)                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

static void check_single_threaded(void)
{
    struct stat tasks;
    int proc = open("/proc", O_DIRECTORY);
    CHECK(fstatat(proc, "self/task/", &tasks, 0) == 0 && tasks.st_nlink == 3);
    close(proc);
}

static void install(struct sock_filter *steps, unsigned short count)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){count, steps}) != 0)
        skip_scenario("seccomp is refused");
}

/* It may signal only itself. */
static void render(void)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        ALLOW(write),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(brk),
        ALLOW(futex),
        ALLOW(clock_gettime),
        ALLOW(clock_nanosleep),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigaction),
        ALLOW(rt_sigreturn),
        ALLOW(getpid),
        ALLOW(getppid),
        ALLOW(exit_group),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_kill, 0, 3),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)getpid(), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    install(steps, sizeof steps / sizeof *steps);
    leave_mark();
    burn(20);
    usleep(120000); /* a forked child would start its agent now */
    leave_mark();
    exit(0);
}

NAMED void *with_company(void *unused)
{
    free(malloc(MARK_BYTES));
    usleep(100000);
    return unused;
}

SCENARIO(zygote)
{
    flush_profiles();
    const char *volatile nowhere = (const char *)1;
    CHECK(stat(nowhere, &(struct stat){0}) != 0 && errno == EFAULT);
    CHECK(open(nowhere, O_RDONLY) < 0 && errno == EFAULT);
    check_single_threaded();
    CHECK(count_entries("/proc/self/task") == 1);
    for (int kind = 0; kind < 3; kind++) {
        pid_t child = kind == 0 ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        if (child == 0 && kind < 2)
            check_single_threaded();
        if (child == 0)
            render();
        printf("child ends with %d\n", await_child(child));
    }
    join_thread(start_thread(with_company, NULL));
}

SCENARIO(unshares_by_number)
{
    flush_profiles();
    CHECK(syscall(SYS_unshare, CLONE_VM) == 0);
    with_company(NULL);
}

static void forbid_on_all_threads(int call)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install(steps, sizeof steps / sizeof *steps);
}

SCENARIO(forbids_one_call)
{
    forbid_on_all_threads(SYS_reboot);
    with_company(NULL);
}

static void forbid_on_this_thread(int call, uint32_t action)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) != 0)
        skip_scenario("seccomp is refused");
}

/* It allocates nothing, so the wall profile's thread is the first to look for an agent. */
static void run_idle_child(bool forbids_sockets)
{
    pid_t child = fork();
    if (child == 0) {
        if (forbids_sockets)
            forbid_on_all_threads(SYS_socket);
        usleep(20000);
        exit(0);
    }
    printf("child ends with %d\n", await_child(child));
}

SCENARIO(forks_without_sockets)
{
    flush_profiles();
    run_idle_child(true);
    forbid_on_this_thread(SYS_socket, SECCOMP_RET_KILL_PROCESS);
    run_idle_child(false);
}

SCENARIO(keeps_its_real_time_priority)
{
    flush_profiles();
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) != 0)
        skip_scenario("real-time priority is refused");
    forbid_on_this_thread(SYS_sched_setscheduler, SECCOMP_RET_KILL_PROCESS);
    run_idle_child(false);
}

/* libc starts threads by clone where it lacks clone3, as on arm64 before 2.38, or is told so. */
SCENARIO(forbids_clone)
{
    pid_t child = fork();
    if (child == 0) {
        forbid_on_this_thread(SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS);
        forbid_on_this_thread(SYS_clone, SECCOMP_RET_KILL_PROCESS);
        leave_mark();
        exit(0);
    }
    printf("child ends with %d\n", await_child(child));
}

/* A program with no handler has no use for that call. */
SCENARIO(forbids_handlers)
{
    pid_t child = fork();
    forbid_on_this_thread(SYS_rt_sigreturn,
                          child ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    burn(50);
    if (child == 0)
        _exit(0);
    CHECK(await_child(child) == 0);
}

SCENARIO(forbids_new_handlers)
{
    forbid_on_this_thread(SYS_rt_sigaction, SECCOMP_RET_KILL_PROCESS);
    burn(30);
}

static void *pass_filter_on(void *unused)
{
    forbid_on_this_thread(SYS_timer_create, SECCOMP_RET_KILL_PROCESS);
    join_thread(start_thread(with_company, NULL));
    return unused;
}

SCENARIO(passes_a_filter_to_a_thread)
{
    join_thread(start_thread(pass_filter_on, NULL));
}

/* Reading a precise clock faults here, and the only way out is to end the thread. */
SCENARIO(enters_strict_mode)
{
    free(malloc(100));
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) != 0)
        skip_scenario("seccomp's strict mode is refused");
    for (volatile int i = 0; i < 30000000; i++)
        continue;
    free(malloc(100));
    syscall(SYS_exit, 0);
}

/* The default action of libseccomp. */
SCENARIO(has_its_only_thread_killed)
{
    flush_profiles();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    forbid_on_this_thread(SYS_getpgid, SECCOMP_RET_KILL_THREAD);
    getpgid(0);
}

/* No thread of smolder's can start now, to see that the others are left alone. */
SCENARIO(ends_main_under_a_filter)
{
    flush_profiles();
    forbid_on_this_thread(SYS_sched_getscheduler, SECCOMP_RET_KILL_PROCESS);
    pthread_exit(NULL);
}

SCENARIO(ends_its_only_thread)
{
    syscall(SYS_exit, 3);
}
