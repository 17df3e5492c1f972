/* Who this process is, for the agent. */
#pragma once

#include "instrument/segment/layout.h"

/* Notes what all processes of one run of the profiler share. Context: start-up. */
void identity_begin_run(uint32_t features);
/* Draws the ids of a new process. Context of both: under the lock; async-signal-safe. */
void identity_begin_process(void);
const struct segment_identity *identity_get(void);
