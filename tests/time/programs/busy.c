/* Uses known amounts of CPU time. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <smolder.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <threads.h>

#include "tests/time/programs/program.h"

static _Atomic int64_t heavy_ns, light_ns;

NAMED void heavy(int64_t ms)
{
    heavy_ns += burn(ms * MS);
}

NAMED void light(int64_t ms)
{
    light_ns += burn(ms * MS);
}

static int64_t rusage_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 * MS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static void tell_both(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    tell("switches", usage.ru_nivcsw);
    tell("rusage", rusage_ns());
    tell("heavy", heavy_ns);
    tell("light", light_ns);
}

static void *run_heavy(void *ms)
{
    heavy((intptr_t)ms);
    return NULL;
}

static int run_light_c11(void *ms)
{
    light((intptr_t)ms);
    return 0;
}

static void threads(void)
{
    thrd_t second;
    pthread_t first = start(run_heavy, (void *)1200);
    CHECK(thrd_create(&second, run_light_c11, (void *)400) == thrd_success);
    join(first);
    CHECK(thrd_join(second, NULL) == thrd_success);
    tell_both();
}

static void functions(void)
{
    heavy(1200);
    light(400);
    tell_both();
}

/* The scheduler switches threads at jiffies, so a busy machine would start them in step with the
 * clock that samples them. */
static void leave_step(void)
{
    static unsigned seed = 1;
    struct timespec jiffy;
    clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
    nanosleep(&(struct timespec){.tv_nsec = rand_r(&seed) % jiffy.tv_nsec}, NULL);
}

/* What threads used that were preempted, which puts them in step again. */
static _Atomic int64_t preempted_ns;

static void run_out_of_step(void (*work)(int64_t ms), int64_t ms)
{
    struct rusage before, after;
    leave_step();
    getrusage(RUSAGE_THREAD, &before);
    work(ms);
    getrusage(RUSAGE_THREAD, &after);
    preempted_ns += after.ru_nivcsw > before.ru_nivcsw ? ms * MS : 0;
}

static void *run_heavy_out_of_step(void *ms)
{
    run_out_of_step(heavy, (intptr_t)ms);
    return NULL;
}

static void *run_light_out_of_step(void *ms)
{
    run_out_of_step(light, (intptr_t)ms);
    return NULL;
}

static void short_threads(void)
{
    enum { EACH = 500 };
    for (int i = 0; i < EACH; i++) {
        join(start(run_heavy_out_of_step, (void *)3));
        join(start(run_light_out_of_step, (void *)1));
    }
    tell_both();
    tell("each", EACH);
    tell("preempted", preempted_ns);
}

NAMED void *run_for_a_moment(void *unused)
{
    int64_t start = cpu_now(), used;
    while ((used = cpu_now() - start) < 25000)
        spin(1000);
    light_ns += used;
    return unused;
}

/* Spelt so that the profiler's threads do not step aside for the look. */
#define EVERY_THREAD "/proc/self/task/."

/* Of the threads that are left besides this one, which are the profiler's. */
static int64_t others_cpu_ns(void)
{
    int64_t total_ns = 0;
    DIR *tasks = opendir(EVERY_THREAD);
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        unsigned id = (unsigned)strtoul(task->d_name, NULL, 10);
        struct timespec used = {0};
        if (id && id != (unsigned)getpid())
            clock_gettime((clockid_t)(~id << 3 | 6), &used);
        total_ns += used.tv_sec * 1000 * MS + used.tv_nsec;
    }
    closedir(tasks);
    return total_ns;
}

/* Starting and ending each takes about as long as its work. */
static void tiny_threads(void)
{
    for (int i = 0; i < 15000; i++)
        join(start(run_for_a_moment, NULL));
    tell("light", light_ns);
    tell("own", read_clock(CLOCK_PROCESS_CPUTIME_ID) - others_cpu_ns());
}

static void *do_nothing(void *unused)
{
    return unused;
}

static int64_t count_lines(const char *path, const char *prefix)
{
    FILE *file = fopen(path, "re");
    char line[512];
    int64_t count = 0;
    while (file && fgets(line, sizeof line, file))
        count += strncmp(line, prefix, strlen(prefix)) == 0;
    if (file)
        fclose(file);
    return file ? count : -1;
}

static void churn(void)
{
    join(start(do_nothing, NULL));
    smolder_flush();
    int64_t mappings = count_lines("/proc/self/maps", "");
    for (int i = 0; i < 3000; i++)
        join(start(do_nothing, NULL));
    tell("mappings", count_lines("/proc/self/maps", "") - mappings);
    tell("timers", count_lines("/proc/self/timers", "ID:"));
}

static pthread_barrier_t barrier;

static void *wait_then_work(void *unused)
{
    pthread_barrier_wait(&barrier);
    heavy(400);
    return unused;
}

static void late_start(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t early = start(wait_then_work, NULL);
    light(100);
    CHECK(smolder_start(
              &(struct smolder_options){.size = sizeof(struct smolder_options), .output = "."},
              NULL) == SMOLDER_OK);
    pthread_barrier_wait(&barrier);
    join(early);
    CHECK(smolder_stop() == SMOLDER_OK);
    light(50);
    tell_both();
}

static atomic_bool finished;

static void *work_until_finished(void *unused)
{
    while (!finished)
        heavy(1);
    return unused;
}

static void restarts(void)
{
    pthread_t worker = start(work_until_finished, NULL);
    for (int i = 0; i < 15; i++) {
        CHECK(smolder_stop() == SMOLDER_OK);
        light(2);
        CHECK(smolder_start(NULL, NULL) == SMOLDER_OK);
        light(2);
    }
    finished = true;
    join(worker);
    light_ns = 0;
    light(200);
    tell_both();
}

static void forks(void)
{
    pid_t child = fork();
    if (child == 0) {
        heavy(400);
        tell("heavy", heavy_ns);
        exit(0);
    }
    light(200);
    reap(child);
    tell("light", light_ns);
    tell("child", child);
}

static void no_timers(void)
{
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    join(start(run_heavy, (void *)300));
    tell_both();
}

static void work_in_handler(int number)
{
    (void)number;
    heavy(200);
}

NAMED void raise_signal(void)
{
    raise(SIGUSR2);
    spin(1);
}

NAMED void allocate(void)
{
    for (int64_t end = cpu_now() + 300 * MS; cpu_now() < end;) {
        for (int i = 0; i < 200; i++) {
            errno = EDOM;
            void *volatile block = malloc(64 + i);
            free(block);
            spin(50);
            CHECK(errno == EDOM);
        }
    }
}

NAMED void read_the_time(void)
{
    for (int64_t end = cpu_now() + 200 * MS; cpu_now() < end;) {
        for (int i = 0; i < 1000; i++)
            now();
    }
}

static void tell_time_of(const char *name, void (*function)(void))
{
    int64_t begin = cpu_now();
    function();
    tell(name, cpu_now() - begin);
}

static void awkward_places(void)
{
    signal(SIGUSR2, work_in_handler);
    tell_time_of("raise_signal", raise_signal);
    tell_time_of("allocate", allocate);
    tell_time_of("read_the_time", read_the_time);
}

/* The jump keeps the unwinder from reading its way to the return. */
void without_unwind_data(long rounds);
#ifdef __x86_64__
__asm__(".text\n.type without_unwind_data,@function\nwithout_unwind_data:\n"
        "push %rbp\npush %rbp\nxor %ebp,%ebp\n1: dec %rdi\njnz 1b\n"
        "lea 2f(%rip),%rax\njmp *%rax\n2: pop %rbp\npop %rbp\nret\n"
        ".size without_unwind_data,.-without_unwind_data");
#else
__asm__(".text\n.type without_unwind_data,@function\nwithout_unwind_data:\n"
        "stp x29, x30, [sp, #-16]!\nmov x29, #0\n1: subs x0, x0, #1\nb.ne 1b\n"
        "adr x1, 2f\nbr x1\n2: hint #36\nldp x29, x30, [sp], #16\nret\n"
        ".size without_unwind_data,.-without_unwind_data");
#endif

static void bare_code(void)
{
    int64_t begin = cpu_now();
    while (cpu_now() - begin < 400 * MS)
        without_unwind_data(10000000);
    tell("bare", cpu_now() - begin);
}

NAMED int64_t offer_points(int64_t ms, int rounds_between)
{
    int64_t begin = cpu_now();
    while (cpu_now() - begin < ms * MS) {
        for (int i = 0; i < 20000; i += rounds_between) {
            smolder_sample_point();
            spin(rounds_between);
        }
    }
    return cpu_now() - begin;
}

NAMED void many_points(void)
{
    tell("many", offer_points(300, 10));
}

NAMED void few_points(void)
{
    tell("few", offer_points(300, 20000));
}

NAMED void allocation_points(void)
{
    int64_t begin = cpu_now();
    while (cpu_now() - begin < 300 * MS) {
        void *volatile block = malloc(100000);
        free(block);
        spin(2000);
    }
    tell("allocating", cpu_now() - begin);
}

static void points(void)
{
    int64_t begin = now();
    many_points();
    few_points();
    allocation_points();
    heavy(300);
    usleep(200000);
    tell_both();
    tell("elapsed", now() - begin);
    tell("timers", count_lines("/proc/self/timers", "ID:"));
    /* Signals 32 and 33 are libc's. */
    tell("handlers", !count_lines("/proc/thread-self/status", "SigCgt:\t0000000180000000") &&
                         !count_lines("/proc/thread-self/status", "SigCgt:\t0000000100000000") &&
                         !count_lines("/proc/thread-self/status", "SigCgt:\t0000000000000000"));
}

static void *fork_and_work(void *unused)
{
    usleep(200000); /* for a later thread to start */
    pid_t child = fork();
    if (child == 0) {
        heavy(20);
        _exit(0);
    }
    reap(child);
    return unused;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void forks_among_threads(void)
{
    start(idle, NULL);
    pthread_t forker = start(fork_and_work, NULL);
    start(idle, NULL);
    join(forker);
}

static void becomes_a_daemon(void)
{
    CHECK(daemon(1, 1) == 0);
    join(start(run_heavy, (void *)20));
    tell("survived", 1);
    _exit(0); /* nobody waits for a daemon, so it must write no file after this */
}

static void ends_in_a_handler(void)
{
    signal(SIGTERM, _exit);
    raise(SIGTERM);
}

static void nothing(void) {}

SCENARIOS(SCENARIO(nothing), SCENARIO(threads), SCENARIO(functions), SCENARIO(short_threads),
          SCENARIO(tiny_threads), SCENARIO(churn), SCENARIO(late_start), SCENARIO(restarts),
          SCENARIO(forks), SCENARIO(no_timers), SCENARIO(awkward_places), SCENARIO(bare_code),
          SCENARIO(points), SCENARIO(ends_in_a_handler), SCENARIO(forks_among_threads),
          SCENARIO(becomes_a_daemon))
