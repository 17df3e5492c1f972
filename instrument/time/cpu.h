/* CPU time, from a timer on each thread's own clock.
 * Context: under local.threads_lock; async-signal-safe. */
#pragma once

#include "instrument/time/threads.h"

void cpu_start(void);
void cpu_stop(void);
/* Starts counting. A thread that `is_new` is counted from its birth. */
void cpu_begin_thread(struct timed_thread *thread, bool is_new);
void cpu_end_thread(struct timed_thread *thread);
/* Readies the calling thread for ticks. `mask` is its real signal mask. */
void cpu_equip_self(uint64_t mask);
/* Stops the timers if the program has taken their signal behind our hooks. */
void cpu_review_signal(void);
/* Reports the time of a thread that ticks cannot reach. */
void cpu_review_thread(struct timed_thread *thread);
/* Deals with all of the thread's time since its last sample. */
void cpu_settle_thread(struct timed_thread *thread);
/* Reports what settling has left over. */
void cpu_settle_process(void);
void cpu_after_fork(void);
