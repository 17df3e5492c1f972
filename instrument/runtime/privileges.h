/* Calls that a program could make without our threads, and that would fail or abort it with them.
 * Our threads end for the call, and start anew from the caller, whose privileges they then have. */
#pragma once

/* Context: at load. */
void privileges_find_next(void);
