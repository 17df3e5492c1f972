/* The tail calls of one profile. Its stacks share most of their calls, so each pair of caller and
 * callee is worked out once. Frames are indexes in the builder's table. All zero is empty. */
#pragma once

#include "agent/client/tail_calls.h"
#include "base/intern.h"

/* A builder's stack may have a few frames more than a program's. */
enum { RESTORED_DEPTH_MAX = FRAME_MAX_DEPTH + 8 };

struct restored_frames {
    struct intern pairs;
    uint8_t *findings; /* for each pair */
    size_t finding_capacity;
    uint64_t generation; /* of the query, for those */
    struct intern gaps;  /* the pairs that have frames between them, once filled */
    struct restored_run *runs;
    size_t run_capacity;
};

/* Running out of memory only leaves frames out. */
void restored_frames_note(struct restored_frames *restored, const uint32_t *stack, size_t depth);
/* Polls the query, and adds to it until the frames and their names are there. */
bool restored_frames_are_ready(struct restored_frames *restored, struct client *client,
                               struct symbol_query *query, const struct intern *frames);
/* Adds the restored frames to `frames`. */
void restored_frames_fill(struct restored_frames *restored, struct client *client,
                          struct intern *frames);
/* Copies a stack to `out`, with its restored frames. Returns the new depth. */
size_t restored_frames_insert(const struct restored_frames *restored, const uint32_t *stack,
                              size_t depth, uint32_t out[RESTORED_DEPTH_MAX]);
void restored_frames_clear(struct restored_frames *restored);
