/* The process's total of live bytes, and its highest point. Lock-free and async-signal-safe. */
#pragma once

#include "instrument/heap/live.h"

/* Adds (`sign` 1) or takes away (-1) a live block. Call it after the block's site has changed. */
void peak_count(const struct live_block *block, int sign);
/* Tells a new segment of the peak so far. */
void peak_publish(void);
