/* Stacks, the peak, age and leaks, as they come out in files. */
#include <unistd.h>

#include "tests/heap/runs.h"

#define MIB (INT64_C(1) << 20)

static void a_stack_is_whole_with_inlined_frames_and_lines(void **state)
{
    (void)state;
    struct profiles *heap =
        heap_of(STRINGS(SHAPES, "deep", "240"), STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK));
    const char *stack = profiles_stack(heap, "inuse_space", "deep_leaf");
    assert_int_equal(strncmp(stack, "_start;", 7), 0);
    assert_int_equal(scratch_count(stack, "descend"), 241);
    assert_string_equal(strstr(stack, ";deep_leaf"), ";deep_leaf;inlined_helper");
    assert_contains(profiles_stack_with_lines(heap, "inuse_space", "deep_leaf"),
                    "programs/shapes.c:");
    profiles_destroy(heap);
}

static void a_stack_that_is_too_deep_keeps_its_leaf_and_is_marked(void **state)
{
    (void)state;
    struct profiles *heap =
        heap_of(STRINGS(SHAPES, "deep", "2000"), STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK));
    const char *stack = profiles_stack(heap, "inuse_space", "deep_leaf");
    assert_int_equal(strncmp(stack, "[truncated];", 12), 0);
    assert_int_equal(scratch_count(stack, "descend"), 255);
    assert_int_equal(profiles_flat(heap, "inuse_space", "inlined_helper"), 3 * MIB);
    profiles_destroy(heap);
}

static void the_peak_between_two_ticks_is_kept(void **state)
{
    (void)state;
    struct profiles *heap =
        heap_of(STRINGS(SHAPES, "spike"), STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK));
    assert_int_equal(profiles_cumulative(heap, "peak_space", "spike"), 100 * MIB);
    assert_int_equal(profiles_cumulative(heap, "peak_space", "resident"), 5 * MIB);
    assert_int_equal(profiles_cumulative(heap, "peak_space", "after_the_spike"), 0);
    assert_int_equal(profiles_cumulative(heap, "inuse_space", "spike"), 0);
    assert_int_equal(profiles_cumulative(heap, "inuse_space", "after_the_spike"), 20 * MIB);
    assert_int_equal(profiles_total(heap, "old_space"), 0);
    profiles_destroy(heap);
}

static void only_blocks_past_the_threshold_are_old(void **state)
{
    (void)state;
    struct child child = child_start(STRINGS(SHAPES, "stages"),
                                     STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK, "SMOLDER_OLD_AFTER=2s",
                                             "PYROSCOPE_UPLOAD_INTERVAL=200ms"));
    child_await_text(child.out_path, "full");
    /* Fifteen ticks are at least 2.8 s, and a block counts as old by 1.25 times the threshold. */
    size_t enough = profiles_count(output_of(&child), "memory") + 16;
    for (int tries = 0; profiles_count(output_of(&child), "memory") < enough; tries++) {
        require(tries < 1200, "the profiles stopped coming");
        usleep(50000);
    }
    child_wait(&child);
    struct profiles *heap = profiles_load(output_of(&child), "memory");
    assert_int_equal(profiles_cumulative(heap, "old_space", "resident"), 30 * MIB);
    assert_int_equal(profiles_cumulative(heap, "old_space", "spike"), 0);
    assert_int_equal(profiles_cumulative(heap, "old_space", "after_the_spike"), 0);
    assert_int_equal(profiles_cumulative(heap, "inuse_space", "after_the_spike"), 20 * MIB);
    profiles_destroy(heap);
}

static void the_leak_is_named_but_not_the_cache_or_the_churn(void **state)
{
    (void)state;
    struct child child = run_quietly(STRINGS(SHAPES, "service", "600"),
                                     STRINGS(PRELOAD, TO_FILES, "SMOLDER_SAMPLE_BYTES=64KiB",
                                             "SMOLDER_MAX_SAMPLES_PER_SECOND=0", "SMOLDER_SEED=3",
                                             "PYROSCOPE_UPLOAD_INTERVAL=100ms"));
    struct child report =
        child_run(STRINGS((SMOLDER_COMMAND), "report", "--leaks", output_of(&child)), NULL);
    assert_int_equal(report.status, 0);
    assert_contains(report.out, " leak ");
    assert_lacks(report.out, "fill_cache");
    assert_lacks(report.out, " churn ");
}

static void past_the_table_of_stacks_totals_are_kept(void **state)
{
    (void)state;
    struct child child = child_run(STRINGS(SHAPES, "stacks", "140000"),
                                   STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK,
                                           "SMOLDER_PROFILES=memory", "SMOLDER_EXIT_TIMEOUT=20s"));
    assert_int_equal(child.status, 0);
    assert_int_equal(scratch_count(child.err, "[folded]"), 1);
    struct profiles *heap = profiles_load(output_of(&child), "memory");
    int64_t folded = profiles_flat(heap, "inuse_objects", "[folded]");
    assert_true(folded > 0);
    assert_int_equal(profiles_cumulative(heap, "inuse_objects", "many_stacks") + folded, 140000);
    assert_int_equal(profiles_comment_sum(heap, "lost.stacks"), folded);
    profiles_destroy(heap);
}

static void with_no_destination_nothing_happens(void **state)
{
    (void)state;
    struct child child = run_quietly(
        STRINGS("sh", "-c", "ls -A /proc/$$/task . && cat /proc/$$/maps"), STRINGS(PRELOAD));
    assert_contains(child.out, scratch_text(".:\n\n/proc/%d/task:\n%d\n", child.pid, child.pid));
    assert_contains(child.out, "libsmolder.so");
    assert_lacks(child.out, "libunwind");
    assert_lacks(child.out, "libcurl");
}

static void descendants_can_be_left_out(void **state)
{
    (void)state;
    const char *const *script = STRINGS("bash", "-c", scratch_text("%s spike; :", SHAPES));
    struct child followed = run_quietly(script, STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK));
    assert_int_equal(profiles_count(output_of(&followed), "memory", .service = "heap_shapes"), 1);
    struct child alone =
        run_quietly(script, STRINGS(PRELOAD, TO_FILES, EVERY_BLOCK, "SMOLDER_FOLLOW_EXEC=false"));
    assert_int_equal(profiles_count(output_of(&alone), "memory", .service = "heap_shapes"), 0);
    assert_true(profiles_count(output_of(&alone), "memory", .service = "bash") > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_whole_with_inlined_frames_and_lines),
        cmocka_unit_test(a_stack_that_is_too_deep_keeps_its_leaf_and_is_marked),
        cmocka_unit_test(the_peak_between_two_ticks_is_kept),
        cmocka_unit_test(only_blocks_past_the_threshold_are_old),
        cmocka_unit_test(the_leak_is_named_but_not_the_cache_or_the_churn),
        cmocka_unit_test(past_the_table_of_stacks_totals_are_kept),
        cmocka_unit_test(with_no_destination_nothing_happens),
        cmocka_unit_test(descendants_can_be_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
