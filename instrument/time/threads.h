/* The program's threads, as the time profiles know them. Entries are never unmapped, so a stale
 * pointer is safe to read. Context: async-signal-safe, unless noted. */
#pragma once

#include <time.h>

#include "instrument/runtime/process.h"
#include "instrument/runtime/thread.h"

enum { THREADS_MAX = 1 << 16, THREADS_NO_TIMER = -1 };

struct timed_thread {
    _Alignas(64) _Atomic pid_t id;      /* 0: free, or not yet running */
    _Atomic uint32_t serial;            /* differs for each thread that uses the entry */
    struct thread_state *_Atomic state; /* NULL until the thread itself has been seen */
    struct timed_thread *next_free;
    char *signal_stack; /* stays with the entry */

    /* From pthread_create to the new thread. */
    void *routine;
    void *argument;
    uint64_t kept_open;

    _Atomic int64_t counted_ns;   /* its CPU clock, as far as that has been dealt with */
    _Atomic int64_t advance_ns;   /* see cpu.c */
    _Atomic int64_t wall_owed_ns; /* seen running, and waiting for a stack */
    _Atomic int64_t since_ns;     /* points: when counting began; 0 once the agent knows */
    int64_t last_point_ns;
    _Atomic int timer;
    _Atomic uint8_t early_samples; /* see cpu.c */
    _Atomic bool blocks_ticks;
};

/* Context: start-up. */
bool threads_prepare(void);
/* Whether this process keeps the table. A child that no fork handler ran in does not. */
static inline bool threads_are_tracked(void)
{
    return process_has(SEGMENT_HAS_CPU | SEGMENT_HAS_WALL) && local.born_ns;
}

/* Entries are numbered below this. */
uint32_t threads_count(void);
struct timed_thread *threads_at(uint32_t index);
uint32_t threads_index(const struct timed_thread *thread);
/* Negative once the thread has ended. */
int64_t threads_cpu_time(pid_t id);
clockid_t threads_clock(pid_t id);
/* Ties the entry to the calling thread. */
void threads_bind(struct timed_thread *thread);

/* Context of the rest: under local.threads_lock. */

/* A blank entry, or NULL. */
struct timed_thread *threads_reserve(void);
void threads_release(struct timed_thread *thread);
/* The entry that threads_discover made for this thread, if any. */
struct timed_thread *threads_find_unbound(pid_t id);
/* Adds the threads that /proc lists. False if it cannot be read. */
bool threads_discover(void);
/* Keeps only the calling thread. Context: a forked child. */
void threads_after_fork(void);
