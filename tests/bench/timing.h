/* Times short loops for the benchmarks of the time profiles. */
#pragma once

#include <smolder.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Nanoseconds per round, from the best of many short runs, which other work has not disturbed. */
static inline double best_ns(void (*loop)(int rounds))
{
    enum { RUNS = 300, ROUNDS = 10000 };
    double best = 1e18;
    for (int run = 0; run < RUNS; run++) {
        double begin = clock_ns(CLOCK_MONOTONIC);
        loop(ROUNDS);
        double took = clock_ns(CLOCK_MONOTONIC) - begin;
        best = took < best ? took : best;
    }
    return best / ROUNDS;
}

/* With no destination: samples are taken and added up, and then dropped. */
static inline void start_profiling(const char *profiles)
{
    struct smolder_options options = {.size = sizeof options, .profiles = profiles};
    if (smolder_start(&options, NULL) != SMOLDER_OK)
        exit(1);
}
