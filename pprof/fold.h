/* Makes a profile small enough for a server while keeping its totals. */
#pragma once

#include "pprof/codec.h"

struct fold_limits {
    size_t samples;
    size_t unpacked_size;
    size_t frames; /* in one stack, inlined ones included */
};

/* Encodes the columns whose bits are set in `columns`, without the samples that are zero in all
 * of them. Over the limits, the smallest stacks lose their span and then fold into their callers,
 * under a "[folded]" leaf; `*folded` counts them. `out->data` is NULL if no sample is left.
 * A stack that is too deep keeps its leaf end, under a "[truncated]" root. As a server would drop
 * their samples, negative values become 0 and an empty stack becomes "[unknown]".
 * False when out of memory. */
bool profile_encode_within(const struct profile *profile, uint32_t columns,
                           const struct fold_limits *limits, struct profile_bytes *out,
                           size_t *folded);
