/* Address ranges, which may overlap, each with a value. All zero is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t low, high; /* high is the first address outside */
    uint64_t value;
    uint64_t reach; /* the greatest `high` up to here, which tells a search when to stop */
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

/* Ignores empty ranges. False when out of memory. */
bool spans_add(struct spans *spans, uint64_t low, uint64_t high, uint64_t value);
/* Needed between adding and finding. */
void spans_sort(struct spans *spans);
/* The spans that hold `address`, latest start first. `previous` is NULL for the first. */
const struct span *spans_find(const struct spans *spans, uint64_t address,
                              const struct span *previous);
void spans_clear(struct spans *spans);

static inline size_t spans_bytes(const struct spans *spans)
{
    return spans->capacity * sizeof *spans->items;
}
