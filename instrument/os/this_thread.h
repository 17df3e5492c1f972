/* Each thread's few words. All zero is a valid start, and reaching them never allocates. */
#pragma once

#include "instrument/os/system.h"

/* On whose behalf the thread is calling mmap. */
enum { MAPS_FOR_PROGRAM, MAPS_FOR_HEAP, MAPS_FOR_PYTHON };

struct thread_state {
    /* The countdown of bytes that sends an allocation to the slow path; see heap/sampler.h. */
    uint64_t bytes_left;
    uint64_t interval; /* the mean that the current gap was drawn with; 0 before the first */
    uint64_t random;   /* 0 until seeded */
    uint64_t labels, span;
    uint64_t trace_high, trace_low, traced_span; /* the trace holds while `span` is this one */
    uint32_t run;                                /* of the profiler, when the gap was drawn */
    uint8_t guard_depth;                         /* see signal_guard.h */
    uint8_t maps_for;
    bool armed;     /* the gap ends in a sample, not just in a new draw */
    bool is_padded; /* see heap/padded_sampler.h */
    bool excluded;  /* one of our own threads, or the program's while it starts one */
    bool is_ours;
    bool in_unwinder; /* libunwind is running, with signals blocked, and calls our hooks too */
};

extern HIDDEN _Thread_local struct thread_state this_thread;

/* Sets what threads are seeded from, and makes the calling thread draw afresh. */
void thread_seed_process(uint64_t seed);
/* Uniform, and independent between threads. Context: anywhere. */
uint64_t thread_random(void);

/* Sends the thread's next allocation to the slow path, without bias. Context: anywhere. */
static inline void thread_ask_for_visit(void)
{
    this_thread.armed = false;
    this_thread.bytes_left = 0;
}

static inline void thread_ask_for_visit_in_tick(void)
{
    if ((int64_t)this_thread.bytes_left > 0) /* else we have interrupted the slow path */
        thread_ask_for_visit();
}
