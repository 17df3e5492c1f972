#include "instrument/link/records.h"

#include "instrument/link/link.h"
#include "instrument/runtime/keeper.h"

enum {
    SMALL_RING_WORDS = 1 << 16,
    /* Kept in case the agent, when it comes, wants a trace. */
    EARLY_EVENT_WORDS = 1 << 13,
    EVENT_WORDS = 1 + sizeof(struct segment_event) / 8,
    WAKE_EVERY_ALLOCATIONS = 2048,
    PAGE_WORDS = SYSTEM_PAGE / 8,
    RESERVED_AHEAD_WORDS = 8 * PAGE_WORDS,
};

bool records_prepare(struct segment *segment)
{
    uint32_t busy = SEGMENT_HAS_WALL | SEGMENT_HAS_MUTEX | SEGMENT_POINTS_CLOCK;
    bool large = (segment->identity.features & busy) || process.settings.cpu_hz > 250;
    if (!link_reserve(&segment->samples, offsetof(struct ring, words)) ||
        !link_reserve(&segment->events, offsetof(struct ring, words)))
        return false;
    segment->samples.capacity = large ? RING_MAX_WORDS : SMALL_RING_WORDS;
    segment->events.capacity = RING_MAX_WORDS;
    return true;
}

/* On its first lap a ring gets its pages a little ahead of the writers. */
static bool write_record(struct ring *ring, uint64_t limit, const void *fields, size_t size,
                         const uint64_t *frames, size_t depth)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    uint64_t end = head + 1 + size / 8 + depth;
    if (head < ring->capacity && (!head || head / PAGE_WORDS != end / PAGE_WORDS)) {
        uint64_t left = ring->capacity - head;
        if (!link_reserve(&ring->words[head],
                          8 * (left < RESERVED_AHEAD_WORDS ? left : RESERVED_AHEAD_WORDS)))
            return false;
    }
    return ring_write(ring, limit, fields, size / 8, frames, depth);
}

static void lose_sample(struct segment *segment, const struct segment_sample *sample)
{
    link_count_loss(SEGMENT_LOSS_TIME_SAMPLES, 1);
    if (sample->kind < SEGMENT_SAMPLE_POINT)
        segment->control.lost_ns[sample->kind] += (uint64_t)sample->weight_ns;
}

void records_write_sample(struct segment *segment, const struct segment_sample *sample,
                          const uint64_t *frames, size_t depth, bool signals_blocked)
{
    struct ring *ring = &segment->samples;
    uint64_t mask = signals_blocked ? 0 : system_block_signals();
    if (!write_record(ring, ring->capacity, sample, sizeof *sample, frames, depth))
        lose_sample(segment, sample);
    if (!signals_blocked)
        system_restore_signals(mask);
    atomic_fetch_add_explicit(&local.time_samples, 1, memory_order_relaxed);
}

/* Allocations may fill half the ring, so that frees, whose loss would look like a leak, fit. */
bool records_write_wanted_event(struct segment *segment, const struct segment_event *event)
{
    bool wanted =
        (segment->control.wants & SEGMENT_WANTS_HEAP_EVENTS) || process.settings.memtrace[0];
    /* An agent outside that has the segment is about to say whether it wants a trace. */
    int cause;
    bool likely_wanted = wanted || (!process_agent_is_inside() && link_is_delivered(&cause));
    uint64_t limit = likely_wanted ? RING_MAX_WORDS : EARLY_EVENT_WORDS;
    if (event->kind == SEGMENT_EVENT_ALLOC)
        limit /= 2;
    else
        limit = RING_MAX_WORDS;
    bool written = false;
    if (ring_used(&segment->events) < limit) {
        uint64_t mask = system_block_signals();
        written = write_record(&segment->events, limit, event, sizeof *event, NULL, 0);
        system_restore_signals(mask);
    }
    if (!written && wanted)
        link_count_loss(SEGMENT_LOSS_HEAP_EVENTS, 1);
    else if (!written && likely_wanted)
        segment->traces.events_missed++;
    /* A burst must not wait for the agent's next look. */
    if (written && wanted && event->kind == SEGMENT_EVENT_ALLOC &&
        event->block % WAKE_EVERY_ALLOCATIONS == 0 &&
        ring_used(&segment->events) >= (uint64_t)WAKE_EVERY_ALLOCATIONS * EVENT_WORDS) {
        if (process_agent_is_inside())
            keeper_wake();
        else
            link_wake();
    }
    return written;
}

void records_carry_over(struct segment *old, struct segment *segment)
{
    static union {
        struct segment_sample sample;
        uint64_t words[RING_MAX_RECORD_WORDS];
    } record;
    size_t length;
    while (ring_read(&old->samples, false, record.words, &length) == RING_RECORD) {
        if (!write_record(&segment->samples, segment->samples.capacity, record.words, length * 8,
                          NULL, 0))
            lose_sample(segment, &record.sample);
    }
    if (process.settings.memtrace[0])
        link_count_loss(SEGMENT_LOSS_HEAP_EVENTS, ring_used(&old->events) / EVENT_WORDS);
    for (size_t i = 0; i < SEGMENT_LOSS_KINDS; i++)
        segment->control.losses[i] += atomic_exchange(&old->control.losses[i], 0);
    for (size_t i = 0; i < SEGMENT_SAMPLE_KINDS; i++)
        segment->control.lost_ns[i] += atomic_exchange(&old->control.lost_ns[i], 0);
}
