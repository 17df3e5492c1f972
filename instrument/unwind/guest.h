/* Walks that put an interpreter's frames among the native ones. The interpreter's native code is
 * the host. Its guest's frames come in runs, innermost first, and each run has a record in the
 * native frame that runs it. Context: as for the walks in unwind.h. */
#pragma once

#include "instrument/unwind/unwind.h"

enum guest_state {
    GUEST_UNSEEN,
    GUEST_ABSENT, /* the thread has no frames of the guest's */
    GUEST_HAS_RUN,
    GUEST_DONE,
    GUEST_FULL,
    GUEST_FAILED, /* the walk starts again, without the guest */
};

struct guest {
    uintptr_t host;   /* any address in the host's module */
    bool hides_host;  /* from a stack that has frames of the guest's */
    uintptr_t record; /* of the next run; 0 puts it at the host's next frame */
    /* Finds the first run. A walk may call it again, to start over. */
    enum guest_state (*begin)(struct guest *guest);
    /* Writes that run's frames from `*next` on, and finds the run after it. */
    enum guest_state (*take_run)(struct guest *guest, uint64_t **next, const uint64_t *end);

    bool is_at_call; /* for take_run: calls alone lead from that run to the walk, and no signal */

    enum guest_state state; /* private */
};

size_t unwind_here_with_guest(uint64_t *frames, size_t capacity, struct guest *guest);
size_t unwind_signal_with_guest(const void *context, uint64_t *frames, size_t capacity,
                                struct guest *guest);
size_t unwind_blocked_with_guest(uintptr_t pc, uintptr_t sp, uint64_t *frames, size_t capacity,
                                 struct guest *guest);
