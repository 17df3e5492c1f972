/* The sampled blocks that are live, by address. Lock-free and async-signal-safe.
 *
 * Every free asks live_may_hold, one load from a filter of counters; only on a hit does it
 * search the table. */
#pragma once

#include "instrument/os/system.h"

enum {
    /* The filter has a counter for each KiB of address, and repeats every 4 GiB. So frees touch a
     * thousandth of the heap's size in it, and one block in 500 shares a sampled one's KiB. */
    LIVE_FILTER_GRAIN = 1 << 10,
    LIVE_FILTER_COUNTERS = (UINT64_C(1) << 32) / LIVE_FILTER_GRAIN,
    LIVE_COMFORTABLE_BLOCKS = 1 << 21, /* half the table */
    LIVE_GENERATIONS = 1 << 12,
    LIVE_PLACES = (8 + 64 + 512 + 4096) << 10,
};

/* What one sampled block stands for. */
struct live_block {
    uint64_t bytes, blocks;
    uint64_t serial; /* its number in the allocation trace, or 0 */
    uint32_t site;
    uint32_t period; /* of its birth */
};

/* Only the pages that count a block become resident. */
extern HIDDEN uint8_t live_filter[LIVE_FILTER_COUNTERS];

/* Context: start-up. */
void live_prepare(void);

static inline uint32_t live_index(uintptr_t address)
{
    return (uint32_t)address / LIVE_FILTER_GRAIN;
}

/* The counter of a block was raised before malloc returned it, so whatever handed the block to
 * this thread also made the counter visible. A plain load lets the compiler fold it. */
__attribute__((no_sanitize("thread"))) static inline bool live_may_hold(const void *pointer)
{
    return live_filter[live_index((uintptr_t)pointer)];
}

/* Is told what each place of the table holds after a change; an `address` of 0 is nothing. Calls
 * for one place may overlap or repeat, and the last one is right. Low numbers are used first. */
typedef void live_observer(uint32_t number, uint64_t address, const struct live_block *block);
/* May be NULL. */
void live_observe(live_observer *observer);

/* Has the processor fetch what live_insert will need, while the stack is walked. */
void live_expect(const void *pointer);
/* False if there is no room. The address must not be in the table. */
bool live_insert(const void *pointer, uint32_t generation, const struct live_block *block);
/* False if the address is not in the table. */
bool live_remove(const void *pointer, uint32_t *generation, struct live_block *block);
/* Of the block at the place with that number, as an observer knows it; 0 if there is none. */
uint64_t live_address_at(uint32_t number);
uint64_t live_count(void);
uint64_t live_table_bytes(void);
/* Makes live_may_hold true of this address for good. */
void live_flag_forever(const void *pointer);

/* The rest walk the table. One thread at a time may call them, while others insert and remove. */

/* Tells the observer, if there is one, of every block, after `prepare`. */
void live_retell(void (*prepare)(const struct live_block *block));
/* Removes every block. */
void live_clear(void (*removed)(const struct live_block *block));
/* Moves the blocks of one generation into another. `prepare` runs before a block moves and
 * `moved` after, unless it was removed meanwhile. */
void live_adopt(uint32_t from, uint32_t generation, void (*prepare)(const struct live_block *block),
                void (*moved)(const struct live_block *block));
