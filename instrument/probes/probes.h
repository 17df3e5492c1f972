/* The heap's track among the probes. Context: an allocation hook. */
#pragma once

#include "instrument/runtime/process.h"

void probes_record_heap(void);

/* Call it after local.live_bytes has changed. */
static inline void probes_note_heap(const struct segment *segment)
{
    uint32_t wants = atomic_load_explicit(&segment->control.wants, memory_order_relaxed);
    if (unlikely(wants & SEGMENT_WANTS_PROBES) ||
        unlikely(!(wants & SEGMENT_WANTS_KNOWN) && process.settings.trace[0]))
        probes_record_heap();
}
