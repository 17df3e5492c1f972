/* A program with one thread may change its environment at any time, and libc then frees the list
 * that a getenv on the agent's thread is reading. So a change waits for the gate, as a fork does.
 */
#pragma once

/* Context: at load. */
void environment_find_next(void);
