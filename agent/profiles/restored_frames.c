#include "agent/profiles/restored_frames.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

struct pair {
    uint32_t caller, callee; /* INTERN_NONE is no callee */
};

enum finding { NOT_FINAL, FINDS_NONE, FINDS_SOME };

struct restored_run {
    uint32_t count, frames[TAIL_CALLS_MAX];
};

static struct pair pair_at(const uint32_t *stack, size_t index)
{
    return (struct pair){stack[index], index ? stack[index - 1] : INTERN_NONE};
}

void restored_frames_note(struct restored_frames *restored, const uint32_t *stack, size_t depth)
{
    for (size_t i = 0; i < depth && stack[i] != INTERN_NONE; i++) {
        struct pair pair = pair_at(stack, i);
        intern_add(&restored->pairs, &pair, sizeof pair);
    }
}

static uint64_t frame_at(const struct intern *frames, uint32_t index)
{
    return index == INTERN_NONE ? TAIL_CALLS_NO_CALLEE
                                : *(const uint64_t *)intern_key(frames, index, NULL);
}

static size_t find(const struct pair *pair, struct client *client, struct symbol_query *query,
                   const struct intern *frames, uint64_t out[TAIL_CALLS_MAX], bool *is_final)
{
    return tail_calls_between(client, query, frame_at(frames, pair->caller),
                              frame_at(frames, pair->callee), out, is_final);
}

static enum finding finding_of(const struct restored_frames *restored, uint32_t pair)
{
    return pair < restored->finding_capacity ? restored->findings[pair] : NOT_FINAL;
}

/* Searches the pairs that lacked an answer the last time. False if some still do. */
static bool search_open_pairs(struct restored_frames *restored, struct client *client,
                              struct symbol_query *query, const struct intern *frames)
{
    uint64_t generation = symbol_query_generation(query);
    if (generation != restored->generation && restored->findings)
        memset(restored->findings, NOT_FINAL, restored->finding_capacity);
    restored->generation = generation;
    array_reserve(&restored->findings, &restored->finding_capacity, restored->pairs.count, 1);
    bool all_are_final = true;
    for (uint32_t i = 0; i < restored->pairs.count; i++) {
        if (finding_of(restored, i) != NOT_FINAL)
            continue;
        uint64_t found[TAIL_CALLS_MAX];
        bool is_final = true;
        size_t count =
            find(intern_key(&restored->pairs, i, NULL), client, query, frames, found, &is_final);
        if (is_final && i < restored->finding_capacity)
            restored->findings[i] = count ? FINDS_SOME : FINDS_NONE;
        all_are_final &= is_final;
    }
    return all_are_final;
}

bool restored_frames_are_ready(struct restored_frames *restored, struct client *client,
                               struct symbol_query *query, const struct intern *frames)
{
    while (frame_names_are_ready(client, query)) {
        /* Without workers the query stays empty, and there is nothing to wait for. */
        if (!query->file_count || search_open_pairs(restored, client, query, frames) ||
            !query->has_grown || client->out_of_time)
            return frame_names_are_ready(client, query);
    }
    return false;
}

void restored_frames_fill(struct restored_frames *restored, struct client *client,
                          struct intern *frames)
{
    for (uint32_t i = 0; i < restored->pairs.count; i++) {
        if (finding_of(restored, i) == FINDS_NONE)
            continue;
        const struct pair *pair = intern_key(&restored->pairs, i, NULL);
        uint64_t found[TAIL_CALLS_MAX];
        struct restored_run run = {.count = find(pair, client, NULL, frames, found, NULL)};
        for (size_t j = 0; j < run.count; j++) {
            run.frames[j] = intern_add(frames, &found[j], sizeof *found);
            if (run.frames[j] == INTERN_NONE)
                return;
        }
        uint32_t index = restored->gaps.count;
        if (run.count &&
            array_reserve(&restored->runs, &restored->run_capacity, index + 1, sizeof run) &&
            intern_add(&restored->gaps, pair, sizeof *pair) == index)
            restored->runs[index] = run;
    }
}

size_t restored_frames_insert(const struct restored_frames *restored, const uint32_t *stack,
                              size_t depth, uint32_t out[RESTORED_DEPTH_MAX])
{
    size_t length = 0;
    for (size_t i = 0; i < depth && length < RESTORED_DEPTH_MAX; i++) {
        struct pair pair = pair_at(stack, i);
        uint32_t index = intern_find(&restored->gaps, &pair, sizeof pair);
        const struct restored_run *run = index == INTERN_NONE ? NULL : &restored->runs[index];
        if (run && length + run->count + depth - i <= FRAME_MAX_DEPTH) {
            memcpy(out + length, run->frames, run->count * sizeof *out);
            length += run->count;
        }
        out[length++] = stack[i];
    }
    return length;
}

void restored_frames_clear(struct restored_frames *restored)
{
    intern_clear(&restored->pairs);
    intern_clear(&restored->gaps);
    free(restored->findings);
    free(restored->runs);
    *restored = (struct restored_frames){0};
}
