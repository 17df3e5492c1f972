/* Turns the points that a program's threads offer into ticks of CPU and wall time. Each tick goes
 * to the thread's latest point, however many came before it, if that is no older than one tick. */
#pragma once

#include <stdbool.h>

#include "instrument/segment/layout.h"

/* `key` is labels, span and frames. */
typedef void points_credit(void *context, enum segment_sample_kind kind, const uint64_t *key,
                           size_t words, int64_t weight_ns);

/* All zero is empty. */
struct points {
    struct points_thread **threads; /* in order of id */
    size_t count, capacity;
};

/* Credits the ticks since the thread's previous record. False if there was no room for it. */
bool points_take(struct points *points, int64_t tick_ns, const struct segment_sample *sample,
                 const uint64_t *key, size_t words, points_credit *credit, void *context);
void points_destroy(struct points *points);
