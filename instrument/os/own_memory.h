/* The record of which address ranges are smolder's and not the program's. system_map and the
 * segment's windows keep it. All of it is async-signal-safe, and takes no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whole pages. */
struct own_range {
    uintptr_t start, end;
};

/* Raised after each addition and removal. */
extern __attribute__((visibility("hidden"))) _Atomic uint32_t own_memory_changes;

void own_memory_add(const void *start, size_t size);
/* The same for a mapping that a forked child does not get. */
void own_memory_add_uninherited(const void *start, size_t size);
/* Forgets the range that was added with this start. Call it before the range is unmapped. */
void own_memory_remove(const void *start);

/* Yields each range, in no order; `*cursor` starts at 0. One that comes or goes meanwhile may be
 * missed. The kernel merges neighbours, so a range may be only a part of a line in /proc/PID/maps.
 */
bool own_memory_next(size_t *cursor, struct own_range *range);

/* The record is wrong from the making of a mapping until it is added, from its removal until it is
 * unmapped, and while one exists that is too brief to be added. These enclose such times, and never
 * wait. The macro does so for the rest of its block. */
void own_memory_begin_flux(void);
void own_memory_end_flux(const void *unused);
#define OWN_MEMORY_IN_FLUX \
    __attribute__((cleanup(own_memory_end_flux), unused)) int in_flux = (own_memory_begin_flux(), 0)

/* Waits until the record is right, or until `*patience_ns` is used up. Returns a mark. */
uint32_t own_memory_await_rest(int64_t *patience_ns);
bool own_memory_rested_since(uint32_t mark);

/* An address to offer the kernel for a new mapping of ours, or NULL. Left to itself, the kernel
 * would fill a range that the program has just unmapped, and is about to map again with
 * MAP_FIXED. */
void *own_memory_hint(size_t size);
