/* The process's segment, and its way to an agent. Unless noted, all of this keeps errno, never
 * waits for the agent and is async-signal-safe. */
#pragma once

#include "instrument/runtime/process.h"
#include "instrument/unwind/unwind.h"

struct segment *link_upkeep(int64_t now_ns, bool may_wait);

/* The segment for a sample, holding every module of the stacks walked so far; NULL if profiling
 * is off. A few times a second it also looks after the connection, so a forked child, a late
 * sidecar and a restarted one are all served here. A signal handler passes false.
 * The pointer stays safe to write through, though the segment may be replaced. */
static inline struct segment *link_segment(int64_t now_ns, bool may_wait)
{
    struct segment *segment = atomic_load_explicit(&local.segment, memory_order_acquire);
    if (likely(segment && now_ns < local.next_upkeep_ns &&
               local.modules_published == unwind_module_count()))
        return segment;
    return link_upkeep(now_ns, may_wait);
}

/* Has the kernel back part of the segment now, since a refusal at first touch is a SIGBUS. */
bool link_reserve(void *start, size_t size);
void link_count_loss(enum segment_loss kind, uint64_t count);
/* Has the agent log a warning. `text` must last; the same text is passed on only once. */
void link_notice(const char *text);

static inline int64_t link_age_period(void)
{
    int64_t period_ns = process.settings.old_after_ns / (SEGMENT_YOUNG_PERIODS - 1);
    return period_ns > NS_PER_MS ? period_ns : NS_PER_MS;
}

/* Context of the rest: starting, stopping and forking. */

/* Makes the first segment. False when out of memory. */
bool link_open(uint32_t features);
/* Tries now what link_segment would try in its own time. */
struct segment *link_hurry(void);
/* Whether an agent outside has been sent the segment; if not, `*cause` gets an errno value. */
bool link_is_delivered(int *cause);
/* Tells an agent outside that a request waits. */
void link_wake(void);
/* Gives up the segment, and forgets every block. */
void link_close(void);
void link_before_fork(void);
void link_after_fork(bool in_child);
