/* What the programs that these tests profile have in common. Each takes a scenario's name, and
 * prints what it measured itself as lines of NAME=NUMBER. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MS INT64_C(1000000)
/* A function that keeps its own frame and name. */
#define NAMED __attribute__((noinline)) static

#define CHECK(condition)                                                     \
    do {                                                                     \
        if (!(condition)) {                                                  \
            fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
            _exit(1);                                                        \
        }                                                                    \
    } while (0)

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static inline int64_t now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline int64_t cpu_now(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static inline void spin(int rounds)
{
    for (volatile int i = 0; i < rounds;)
        i = i + 1;
}

/* Uses at least this much CPU time, and returns how much. */
static inline int64_t burn(int64_t ns)
{
    int64_t start = cpu_now(), used;
    while ((used = cpu_now() - start) < ns)
        spin(20000);
    return used;
}

static inline void tell(const char *name, int64_t value)
{
    printf("%s=%lld\n", name, (long long)value);
    fflush(stdout);
}

static inline pthread_t start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline void join(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static inline void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

#define SCENARIOS(...)                                                        \
    int main(int count, char **arguments)                                     \
    {                                                                         \
        static const struct scenario all[] = {__VA_ARGS__};                   \
        for (size_t i = 0; count == 2 && i < sizeof all / sizeof *all; i++) { \
            if (strcmp(all[i].name, arguments[1]) == 0) {                     \
                all[i].run();                                                 \
                return 0;                                                     \
            }                                                                 \
        }                                                                     \
        return 2;                                                             \
    }
