/* The time profiles, as the rest of the library sees them. */
#pragma once

#include "instrument/time/threads.h"

/* Looks up what comes after the hooks, so that no signal handler has to. Context: load. */
void timing_find_next(void);

/* Finds the threads that exist. False when out of memory. Context: start-up, before we add any. */
bool timing_prepare(uint32_t features);

/* Context of these three: between lifecycle_enter and lifecycle_leave, with the features set. */
void timing_start(void);
void timing_stop(void);
/* Ends and restarts only the thread that samples wall time. */
void timing_pause(void);
void timing_resume(void);
/* Reports all time so far, for a flush or the end of the process. */
void timing_settle(void);

void timing_before_fork(void);
void timing_after_fork(bool in_child);
/* Starts the threads that a forked child needs from the outset. Context: after fork returns. */
void timing_resume_in_child(void);

/* Takes in a thread that no hook saw start. Context: an allocation hook, or an API call. */
void timing_notice_self(void);
/* A few times a second, reports the time of threads that give no samples.
 * Context: async-signal-safe; never waits. */
void timing_review(int64_t now_ns);

/* For this folder: */

/* Ties the entry to the calling thread until it ends. Context: async-signal-safe. */
void timing_bind_self(struct timed_thread *thread);
/* The first act of a thread that was given `reserved`, which it may release. */
void timing_begin_thread(struct timed_thread *reserved);
