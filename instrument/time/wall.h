/* Wall time, from a thread of ours that looks at every other once a tick and signals none. */
#pragma once

/* Context: where pthread_create is safe. Does nothing if the thread runs already. */
void wall_start(void);
/* Has all time so far reported. These wait for a bounded time. */
void wall_flush(void);
void wall_stop(void);
void wall_after_fork(void);
