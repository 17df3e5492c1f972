/* Memory that the kernel zeroes in every child, however it was made. So a child never uses its
 * parent's segment, or finds a lock held. Tables that such a lock guards are copied as they are:
 * each change to them must be safe to cut short.
 *
 * The kernel wipes whole pages, so one page is shared out in slots. Only its owner knows what a
 * slot holds. */
#pragma once

#include "instrument/os/system.h"

enum wiped_slot {
    WIPED_PROCESS,
    WIPED_OWN_MEMORY,
    WIPED_MEMORY_FLUX,
    WIPED_MEMORY_LOCKS,
    WIPED_AGENT_MEMORY,
    WIPED_ABSENCE,
    WIPED_SIGNALS,
    WIPED_RUNTIMES,
    WIPED_RECORDER,
    WIPED_SETBACKS,
    WIPED_RECORDS,
    WIPED_SECTIONS,
    WIPED_CONNECTION,
    WIPED_BACKLOG,
    WIPED_FAMILY,
    WIPED_CONTROL,
    WIPED_HOME,
    WIPED_STACKS,
    WIPED_THREADS,
    WIPED_TRACE_FILES,
    WIPED_HEAP,
    WIPED_COUNTDOWNS,
    WIPED_BLOCK_HOLD,
    WIPED_MAPS,
    WIPED_MAPPED_BYTES,
    WIPED_PROC_FILES,
    WIPED_ADOPTION,
    WIPED_PROBES,
    WIPED_SUPERVISOR,
    WIPED_SLOTS = 32,
};

struct wiped_page {
    _Alignas(PROCESSOR_LARGEST_PAGE) char slots[WIPED_SLOTS][SYSTEM_PAGE / WIPED_SLOTS];
};

extern HIDDEN struct wiped_page wiped_page;

/* Declares `name` as a constant pointer to a `type` in that slot. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name */
#define FORK_WIPED(slot, type, name)                                         \
    _Static_assert(sizeof(type) <= sizeof *wiped_page.slots, "fits a slot"); \
    __attribute__((unused)) static type *const name = (type *)wiped_page.slots[slot]
/* NOLINTEND(bugprone-macro-parentheses) */

/* Asks the kernel for the wiping. Context: anywhere. */
void fork_wiped_prepare(void);
/* False under an old kernel, an emulator or a sandbox, where only the fork handler wipes. */
bool fork_wiped_by_kernel(void);
/* Whether the advice is taken and ignored, as by QEMU 7 when it runs a program without a kernel. */
bool fork_wiped_is_emulated(void);
/* Context: the fork handler, in the child. */
void fork_wiped_after_fork(void);
