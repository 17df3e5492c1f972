/* The cost of CPU sampling at 100 Hz, which is too small to see by timing a whole run. A loop
 * 30 frames deep reads the time, and compares the gaps that the kernel's timer interrupts leave
 * with and without a sample. A timer with an empty handler shows the kernel's part of that. */
#include <signal.h>

#include "tests/bench/timing.h"

enum { DEPTH = 30, SAMPLES = 800, SHORTEST_GAP_NS = 500, PREEMPTED_NS = 500000 };

static volatile uint64_t empty_calls;

static void empty_handler(int number)
{
    (void)number;
    empty_calls++;
}

static uint64_t samples_so_far(void)
{
    struct smolder_stats stats = {.size = sizeof stats};
    smolder_get_stats(&stats);
    return stats.time_samples + empty_calls;
}

static double extra_gap_ns(uint64_t wanted)
{
    double sums[2] = {0}, counts[2] = {0}; /* without a sample, and with one */
    double jiffy = clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t seen = samples_so_far(), end = seen + wanted;
    for (double last = clock_ns(CLOCK_MONOTONIC); seen < end;) {
        double now = clock_ns(CLOCK_MONOTONIC), gap = now - last, last_jiffy = jiffy;
        last = now;
        if (gap < SHORTEST_GAP_NS)
            continue;
        uint64_t before = seen;
        seen = samples_so_far();
        jiffy = clock_ns(CLOCK_MONOTONIC_COARSE);
        if ((seen > before || jiffy > last_jiffy) && gap < PREEMPTED_NS) {
            sums[seen > before] += gap;
            counts[seen > before]++;
        }
        last = clock_ns(CLOCK_MONOTONIC);
    }
    return sums[1] / counts[1] - sums[0] / counts[0];
}

__attribute__((noinline)) static double descend(int depth, uint64_t samples)
{
    volatile double result = depth ? descend(depth - 1, samples) : extra_gap_ns(samples);
    return result;
}

static double cost_of_an_empty_handler(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    signal(SIGPROF, empty_handler);
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0)
        exit(1);
    timer_settime(timer, 0, &(struct itimerspec){{0, 10000000}, {0, 10000000}}, NULL);
    double gap = descend(DEPTH, SAMPLES);
    timer_delete(timer);
    return gap;
}

static double agent_cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int main(void)
{
    double empty = cost_of_an_empty_handler();
    start_profiling("cpu");
    descend(250, 270); /* while the agent loads, and until the ring has all its pages */
    smolder_flush();
    double agent = agent_cpu_ns(), own = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    double gap = descend(DEPTH, SAMPLES);
    smolder_flush();
    double agent_share = (agent_cpu_ns() - agent) / (clock_ns(CLOCK_THREAD_CPUTIME_ID) - own);
    printf("CPU sampling at 100 Hz: %.3f%% of the thread's time (%.1f us a sample; an empty "
           "handler takes %.1f), and %.3f%% more in the agent\n",
           gap * 100 / 1e9 * 100, gap / 1e3, empty / 1e3, agent_share * 100);
    return 0;
}
