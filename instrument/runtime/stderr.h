/* Log lines from threads of ours, which cannot reach the program's standard error themselves. */
#pragma once

#include <stddef.h>

/* Notes which file standard error is, and keeps our lines out of any other that is no log.
 * Context: start-up. */
void stderr_remember(void);
/* Queues a line; when the queue is full it is dropped. Context: any thread of ours. */
void stderr_queue(const char *line, size_t length);
/* Writes the queue out, and may block. Context: the keeper. */
void stderr_drain(void);
void stderr_after_fork(void);
