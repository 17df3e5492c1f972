/* Programs that the agent's threads, or its late loading, could upset. */
#include <link.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/heap/programs/program.h"

enum { NOBODY = 65534, UNAVAILABLE = 77 };

void library_hold(void);

SITE void before(void)
{
    use(malloc(8 * MIB));
}

SITE void after(void)
{
    use(malloc(16 * MIB));
}

/* As setpriv does. Only this thread keeps the right to change its group. */
static void keep_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    if (prctl(PR_SET_KEEPCAPS, 1) != 0 || setresuid(NOBODY, NOBODY, NOBODY) != 0)
        exit(UNAVAILABLE);
    check(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective = sets[0].permitted;
    check(syscall(SYS_capset, &header, sets) == 0);
    if (setresgid(NOBODY, NOBODY, NOBODY) != 0)
        exit(UNAVAILABLE);
}

static void enter_namespace(void)
{
    if (unshare(CLONE_NEWUSER) != 0)
        exit(UNAVAILABLE);
}

static int ignore_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    return usleep(1000);
}

static void *hold_the_loader(void *unused)
{
    for (;; usleep(100))
        dl_iterate_phdr(ignore_module, NULL);
    return unused;
}

static void await_success(pid_t child)
{
    int status;
    check(waitpid(child, &status, 0) == child && status == 0);
}

static void fork_under_the_loaders_lock(void)
{
    pthread_t thread;
    check(pthread_create(&thread, NULL, hold_the_loader, NULL) == 0);
    usleep(2000);
    pid_t child = fork();
    if (child == 0) {
        before();
        usleep(200000);
        exit(0);
    }
    await_success(child);
}

static volatile sig_atomic_t forked = -1;

static void fork_now(int number)
{
    (void)number;
    forked = fork();
}

/* The child returns into whatever the signal interrupted, which is mostly our hook. */
static void fork_in_a_handler(void)
{
    signal(SIGALRM, fork_now);
    for (int round = 0; round < 100; round++) {
        forked = -1;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300 + round}, NULL);
        while (forked < 0)
            free(use(malloc(32)));
        if (forked == 0)
            _exit(0);
        await_success(forked);
    }
}

static void *outlive_main(void *unused)
{
    usleep(200000);
    after();
    return unused;
}

static void end_main_without_proc(void)
{
    pthread_t thread;
    /* libc loads its unwinder for the first pthread_exit or cancellation. */
    check(pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))pthread_exit, NULL) ==
          0);
    check(pthread_join(thread, NULL) == 0);
    if (chroot(".") != 0)
        exit(UNAVAILABLE);
    check(pthread_create(&thread, NULL, outlive_main, NULL) == 0);
    pthread_exit(NULL);
}

/* Until the agent has loaded and written a profile. libcurl would create the file "keys". */
static void churn_the_environment(void)
{
    while (access("profiles", F_OK) != 0) {
        check(clearenv() == 0 && setenv("SSLKEYLOGFILE", "keys", 1) == 0);
        for (char name[] = "A"; name[0] <= 'Z'; name[0]++) {
            check(setenv(name, "value", 1) == 0);
            free(memset(use(malloc(8 * (size_t)(name[0] - '@'))), 0x41, 8));
        }
    }
    check(access("keys", F_OK) != 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"capabilities", keep_capabilities},     {"namespace", enter_namespace},
                     {"loader", fork_under_the_loaders_lock}, {"handler", fork_in_a_handler},
                     {"jail", end_main_without_proc},         {"library", library_hold},
                     {"environment", churn_the_environment}};
    check(argc == 2);
    before();
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    }
    after();
    return 0;
}
