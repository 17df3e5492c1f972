/* What the parts of the library share. */
#pragma once

#include <sys/types.h>

#include "config/settings.h"
#include "instrument/runtime/lock.h"
#include "instrument/segment/layout.h"

/* The kernel zeroes this in every child, however it was made, so a child never uses its parent's
 * segment or finds the lock held. Tables that the lock guards are copied as they are: each change
 * to them must be safe to cut short. */
struct process_local {
    _Alignas(SYSTEM_PAGE) _Atomic(struct segment *) segment; /* NULL until the first sample */
    /* Tells this process's blocks from inherited ones; 0 without a segment. */
    _Atomic uint32_t generation;
    _Atomic int64_t next_upkeep_ns;
    _Atomic uint32_t modules_published;
    struct lock lock;
    struct lock threads_lock, signals_lock; /* of time/ and signals/; taken in this order */
    pid_t pid; /* differs from getpid() in a vfork child; 0 until known */
    /* When profiling started, or libc's fork made this process. 0 in a child made some other
     * way, where libc is in no state to start a thread. */
    int64_t born_ns;
    struct segment *retired; /* see link.c */
    _Atomic uint32_t forks_under_way;
    _Atomic bool sending;
    _Atomic uint32_t in_lifecycle;
    _Atomic uint64_t stack_buffers; /* a bit for each that is taken */
    _Atomic bool keeper_awaited;    /* a forked child has yet to start its agent */

    uint32_t segments_made;
    bool claims_wanted; /* these two are link/destinations.c's */
    void *trace_claims[TRACE_KINDS];

    /* Of probes/. Every probe reads the epoch, so the sums below stay off its cache line. */
    _Alignas(64) _Atomic uint32_t probe_epoch;
    _Atomic bool probes_moving, probes_have_moved, probes_were_wanted;
    _Atomic(struct probe_area *) probe_area, early_probe_area;
    _Alignas(64) _Atomic int64_t probed_bytes;

    /* Relaxed: sums that order nothing. */
    _Atomic int64_t live_bytes, live_variance, peak_bytes, peak_floor; /* see heap/peak.c */
    _Atomic uint64_t allocated_bytes, heap_samples, time_samples, losses;
};

struct process {
    struct settings settings; /* constant while running */
    /* SEGMENT_HAS_ bits and the like, or 0. Set after all else is ready, and cleared first. */
    _Atomic uint32_t features;
    _Atomic bool running;
    bool disabled; /* by the environment */
    bool wiped_by_kernel;
};

extern HIDDEN struct process process;
extern HIDDEN struct process_local local;

/* Has the kernel wipe `local` on fork. Context: start-up. */
void process_prepare(void);
/* Context: the fork handler, in the child. */
void process_after_fork(void);
/* False in a vfork child, which must change nothing. */
bool process_is_own(void);

static inline bool process_has(uint32_t feature)
{
    return atomic_load_explicit(&process.features, memory_order_acquire) & feature;
}

static inline bool process_agent_is_inside(void)
{
    return !process.settings.sidecar[0];
}
