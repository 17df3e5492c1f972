/* Each thread's few words. All zero is a valid start, and reaching them never allocates. */
#pragma once

#include "instrument/runtime/system.h"

struct thread_state {
    uint64_t bytes_left; /* until the heap sampler next looks */
    uint64_t interval;   /* the mean that the current gap was drawn with; 0 before the first */
    uint64_t random;     /* 0 until seeded */
    uint64_t labels, span;
    struct timed_thread *timed; /* NULL unless a time profile knows the thread */
    bool armed;                 /* the gap ends in a sample, not just in a new draw */
    bool excluded;              /* one of our own threads, or the program's while it starts one */
    uint8_t gate_depth;
};

extern HIDDEN _Thread_local struct thread_state this_thread;

/* Sets what threads are seeded from, and makes the calling thread draw afresh. */
void thread_seed_process(uint64_t seed);
/* Uniform, and independent between threads. Context: anywhere. */
uint64_t thread_random(void);
