/* Turns a client's ring of heap events into a memtrace stream. */
#pragma once

#include "agent/core/client.h"
#include "agent/output/memtrace.h"

struct allocations {
    struct memtrace *encoder;
    int64_t unix_offset_ns;
    uint32_t symbols_seen;
};

/* False when out of memory. `start_ns` is Unix time. */
bool allocations_begin(struct allocations *allocations, struct client *client,
                       struct stream *stream, const char *context, int64_t start_ns);
/* Takes the events before the ring's position `head`, and returns how many. With NULL for
 * `allocations` it throws them away. */
size_t allocations_drain(struct allocations *allocations, struct client *client, uint64_t head);
void allocations_end(struct allocations *allocations, const struct client *client);
