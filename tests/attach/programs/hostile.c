/* Gets into the state that the argument names, and stays so until its input ends. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/attach/programs/filter.h"
#include "tests/attach/programs/subject.h"

/* Is nearly always running inside one long call, which any stop ends early. */
static void read_random_bytes(const char *way)
{
    static char got[4 << 20];
    int device = open("/dev/urandom", O_RDONLY);
    bool reads = strcmp(way, "read") == 0;
    get_ready();
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0)
        expect((reads ? read(device, got, sizeof got) : getrandom(got, sizeof got, 0)) ==
               sizeof got);
}

/* Each call ends as the pipe is full, and only this thread empties it. */
static void pump_through_pipe(void)
{
    enum { SIZE = 4 << 20 };
    int ends[2], file = memfd_create("data", 0), sink = open("/dev/null", O_WRONLY);
    expect(ftruncate(file, SIZE) == 0 && pipe(ends) == 0);
    get_ready();
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        ssize_t size = sendfile(ends[1], file, &(off_t){0}, SIZE);
        expect(size > 0 && splice(ends[0], NULL, sink, NULL, SIZE, 0) == size);
    }
}

/* From the first byte of input on. A child hangs if it was copied with a lock of the loader's. */
static void *fork_and_load(void *unused)
{
    expect(read(STDIN_FILENO, &(char){0}, 1) == 1);
    for (int status = -1; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0;) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
            _exit(!dlopen(PLUGIN, RTLD_NOW));
        }
        expect(wait(&status) > 0 && status == 0);
    }
    return unused;
}

static void stay_in_handler(int number)
{
    (void)number;
    get_ready();
    await_end(NULL);
}

static void use_up_thread_locals(void)
{
    for (void *loaded = &loaded; loaded;) {
        int file = open(BUILD_DIR "/tests/lib/libattach_greedy.so", O_RDONLY);
        int copy = memfd_create("greedy", 0);
        expect(sendfile(copy, file, NULL, 1 << 20) > 0 && close(file) == 0);
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
        loaded = dlopen(path, RTLD_NOW);
    }
    expect(strstr(dlerror(), "static TLS"));
}

/* Any signal that it reads is one too many. */
static void read_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    struct pollfd set[] = {{STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &all, 0), POLLIN, 0}};
    get_ready();
    do {
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
            continue;
        puts("burned");
        fflush(stdout);
        expect(poll(set, 2, -1) == 1 && !set[1].revents);
    } while (read(STDIN_FILENO, &(char){0}, 1) == 1);
}

static void *open_stalling_plugin(void *unused)
{
    setenv("PLUGIN_STALLS", "1", 1);
    expect(dlopen(PLUGIN, RTLD_NOW));
    return unused;
}

static void *be_ready_until_end(void *unused)
{
    get_ready();
    exit(await_end(unused) != NULL);
}

/* On arm64 no thread's stack may be smaller than this. */
enum { LEAST_STACK = 128 << 10 };

static void *be_ready_with_little_stack(void *argument)
{
    volatile char used[LEAST_STACK - (32 << 10)];
    used[0] = 0;
    be_ready_until_end(argument);
    return used[0] ? argument : NULL;
}

static pthread_t start_thread(void *(*routine)(void *), size_t stack_size)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    expect(pthread_create(&thread, &attributes, routine, NULL) == 0);
    return thread;
}

int main(int argc, char **argv)
{
    expect(argc > 1);
    const char *state = argv[1];
    if (strcmp(state, "random") == 0) {
        read_random_bytes(argv[2]);
    } else if (strcmp(state, "pump") == 0) {
        pump_through_pipe();
    } else if (strcmp(state, "handler") == 0) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_in_handler}, NULL);
        raise(SIGUSR1);
    } else if (strcmp(state, "small_stack") == 0) {
        start_thread(be_ready_with_little_stack, LEAST_STACK);
        pthread_exit(NULL);
    } else if (strcmp(state, "no_main_thread") == 0) {
        start_thread(be_ready_until_end, 1 << 20);
        pthread_exit(NULL);
    } else if (strcmp(state, "loading") == 0) {
        get_ready();
        pthread_join(start_thread(open_stalling_plugin, 1 << 20), NULL);
    } else if (strcmp(state, "forking") == 0) {
        pthread_t thread = start_thread(fork_and_load, 1 << 20);
        get_ready();
        pthread_join(thread, NULL);
    } else if (strcmp(state, "signalfd") == 0) {
        read_signals();
    } else {
        if (strcmp(state, "deadly_filter") == 0)
            filter(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
        else if (strcmp(state, "no_signals_filter") == 0)
            filter(SYS_tgkill, SECCOMP_RET_KILL_PROCESS);
        else if (strcmp(state, "no_clone_filter") == 0)
            filter(SYS_clone, SECCOMP_RET_KILL_PROCESS);
        else if (strcmp(state, "refusing_filter") == 0)
            filter(SYS_memfd_create, SECCOMP_RET_ERRNO | EPERM);
        else if (strcmp(state, "mild_filter") == 0)
            filter(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
        else if (strcmp(state, "no_thread_locals") == 0)
            use_up_thread_locals();
        else if (strcmp(state, "locked") == 0)
            expect(mlockall(MCL_FUTURE) == 0);
        else if (strcmp(state, "undumpable") == 0)
            prctl(PR_SET_DUMPABLE, 0);
        be_ready_until_end(NULL);
    }
    return 0;
}
