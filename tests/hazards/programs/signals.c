/* Programs that notice a profiler's signal, or use it themselves. */
#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "tests/hazards/programs/scenario.h"

SCENARIO(blocking_calls)
{
    int pair[2], epoll = epoll_create1(0);
    struct timeval brief = {.tv_usec = 1000};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief) == 0);
    for (int i = 0; i < 25; i++) {
        burn(2);
        CHECK(usleep(1000) == 0);
        CHECK(poll(NULL, 0, 1) == 0);
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = 1000}) == 0);
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0);
        CHECK(recv(pair[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN);
    }
}

SCENARIO(errno_is_kept)
{
    for (int value = 1; value < 100; value++) {
        errno = value;
        free(realloc(malloc(MARK_BYTES), MARK_BYTES + 1));
        burn(1);
        CHECK(*(volatile int *)&errno == value);
    }
}

static void *allocate_until_cancelled(void *unused)
{
    for (;; pthread_testcancel())
        churn(100, 100000);
    return unused;
}

NAMED void afterwards(void)
{
    free(malloc(MARK_BYTES));
}

SCENARIO(cancelled_while_sampled)
{
    for (int i = 0; i < 50; i++) {
        pthread_t thread = start_thread(allocate_until_cancelled, NULL);
        usleep(i * 20);
        pthread_cancel(thread);
        join_thread(thread);
    }
    afterwards();
}

static sigjmp_buf landing;

static void jump_out(int number)
{
    siglongjmp(landing, number); // NOLINT(bugprone-signal-handler)
}

/* A failing call is the only one that a program may safely jump out of: it takes no lock. */
SCENARIO(jumps_out_of_handlers)
{
    static volatile int jumps;
    static volatile size_t too_much = SIZE_MAX;
    signal(SIGALRM, jump_out);
    sigsetjmp(landing, 1);
    if (jumps++ < 300) {
        ualarm(100, 0);
        for (;;)
            free(malloc(too_much));
    }
    afterwards();
}

static volatile sig_atomic_t calls[NSIG];

static void count_call(int number)
{
    calls[number]++;
}

SCENARIO(handles_the_profiling_signals)
{
    static const int numbers[] = {SIGPROF, SIGURG};
    for (int i = 0; i < 2; i++) {
        printf("was default: %d\n", signal(numbers[i], count_call) == SIG_DFL);
        burn(50);
        raise(numbers[i]);
        printf("handled: %d\n", calls[numbers[i]]);
    }
}

SCENARIO(resets_and_blocks_all_signals)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    burn(50);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    burn(50);
    printf("waited for: %d\n", sigtimedwait(&all, NULL, &(struct timespec){0}));
}

SCENARIO(starts_and_stops)
{
    for (int i = 0; i < 5; i++) {
        restart_profiler(0);
        afterwards();
        burn(5);
        stop_profiler();
        burn(5);
    }
}
