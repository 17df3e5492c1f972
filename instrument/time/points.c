#include "instrument/time/points.h"

#include "instrument/include/smolder.h"
#include "instrument/runtime/keeper.h"
#include "instrument/runtime/labels.h"
#include "instrument/time/sample.h"
#include "instrument/time/timing.h"

/* The agent keeps one point a tick, so a call in a hot loop mostly only reads the time. */
enum { POINTS_PER_TICK = 16 };

static void write_reading(pid_t id, enum segment_point_kind kind, int64_t time_ns, int64_t cpu_ns)
{
    struct segment_sample sample = {.kind = SEGMENT_SAMPLE_POINT,
                                    .thread = (uint32_t)id,
                                    .time_ns = time_ns,
                                    .weight_ns = cpu_ns,
                                    .count = kind};
    sample_write(&sample, &(uint64_t){FRAME_UNKNOWN}, 1);
}

/* Put off until there is something to say, so that a process that ends at once says nothing. */
static void introduce(struct timed_thread *thread)
{
    int64_t since_ns = atomic_exchange(&thread->since_ns, 0);
    if (since_ns)
        write_reading(thread->id, SEGMENT_POINT_FIRST, since_ns, thread->counted_ns);
}

void points_begin_thread(struct timed_thread *thread, bool is_new)
{
    thread->counted_ns = is_new ? 0 : threads_cpu_time(thread->id);
    thread->since_ns = system_now();
    thread->last_point_ns = 0;
}

void points_read_clocks(struct timed_thread *thread, bool is_last)
{
    int64_t now_ns = system_now(), cpu_ns = threads_cpu_time(thread->id);
    if (cpu_ns < 0 || (sample_is_first() && now_ns - local.born_ns < sample_tick_ns()))
        return;
    introduce(thread);
    write_reading(thread->id, is_last ? SEGMENT_POINT_LAST : SEGMENT_POINT_READING, now_ns, cpu_ns);
}

static bool is_due(int64_t now_ns)
{
    return this_thread.timed && local.born_ns &&
           now_ns - this_thread.timed->last_point_ns >= sample_tick_ns() / POINTS_PER_TICK;
}

void points_offer(const struct stack *stack, int64_t now_ns)
{
    if (!is_due(now_ns))
        return;
    struct timed_thread *thread = this_thread.timed;
    thread->last_point_ns = now_ns;
    struct segment_sample sample = {.kind = SEGMENT_SAMPLE_POINT,
                                    .thread = (uint32_t)thread->id,
                                    .time_ns = now_ns,
                                    .weight_ns = threads_cpu_time(thread->id),
                                    .count = SEGMENT_POINT_STACK,
                                    .labels = labels_current(true),
                                    .span = this_thread.span};
    if (sample.weight_ns < 0) /* a vfork child */
        return;
    uint64_t mask = system_block_signals();
    introduce(thread);
    sample_write(&sample, stack->frames, stack->depth);
    system_restore_signals(mask);
}

void smolder_sample_point(void)
{
    if (!process_has(SEGMENT_POINTS_CLOCK))
        return;
    timing_notice_self();
    int64_t now_ns = system_now();
    if (!is_due(now_ns))
        return;
    struct stack stack;
    stack_take_here(&stack);
    points_offer(&stack, now_ns);
    stack_drop(&stack);
    timing_review(now_ns);
    if (keeper_is_awaited())
        keeper_start_in_child(0, NULL);
}
