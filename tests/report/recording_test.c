/* The summary of a run, which is built from profiles as they come and not from the folder. */
#include "tests/report/fixture.h"

static struct running_report start(struct running_report_limits limits)
{
    struct running_report recording;
    assert_true(running_report_start(&recording, scratch_folder(), limits));
    return recording;
}

static void record_heap(struct running_report *recording, struct interval interval,
                        const char *stack, struct heap heap, bool written)
{
    struct profile *profile = fixture_start(interval);
    fixture_add_heap(profile, stack, NULL, heap);
    fixture_record(recording, profile, written);
}

static void a_long_run_keeps_its_totals_and_its_leak_in_little_memory(void **state)
{
    (void)state;
    enum { INTERVALS = 2048 };
    struct running_report recording = start(RUNNING_REPORT_LIMITS);
    for (uint32_t i = 0; i < INTERVALS; i++)
        record_heap(&recording, AT(.sequence = i), "main|drip@d.c:1",
                    HEAP(MIB, (i + 1) * MIB, (i + 1) * MIB), false);
    assert_in_range(recording.report->subject.snapshot_count, 128, 512);
    const char *text = fixture_summary(&recording);
    assert_contains(text, "allocated: 2 GiB");
    assert_contains(text, "live at exit: 2 GiB");
    assert_contains(text, "+4 MiB/min  drip");
    assert_contains(text, "2048 of 2048 profiles could not be written");
    assert_lacks(text, "lack");
}

static void snapshots_beyond_the_memory_limit_come_from_the_folder_or_are_named(void **state)
{
    (void)state;
    struct running_report recording = start((struct running_report_limits){.snapshot_bytes = 1});
    for (uint32_t pid = 1; pid <= 5; pid++)
        record_heap(&recording, AT(.pid = pid), "main|keep", HEAP(MIB, MIB, MIB), pid > 2);
    const char *text = fixture_summary(&recording);
    assert_contains(text, "allocated: 5 MiB");
    assert_contains(text, "live at exit: 3 MiB");
    assert_contains(text, "the peak and live figures lack 2 of 5 processes");
}

static void last_snapshots_are_the_last_to_leave_memory(void **state)
{
    (void)state;
    struct running_report recording = start((struct running_report_limits){.snapshot_bytes = 8192});
    record_heap(&recording, AT(.pid = 1), "main|early", HEAP(MIB, MIB, MIB), false);
    for (uint32_t i = 0; i < 100; i++)
        record_heap(&recording, AT(.pid = 2, .sequence = i), "main|late", HEAP(0, MIB, MIB), false);
    assert_in_range(recording.snapshot_bytes, 1, 8192);
    assert_contains(fixture_summary(&recording), "live at exit: 2 MiB");
}

static void endless_new_stacks_are_cut_and_keep_their_totals(void **state)
{
    (void)state;
    struct running_report recording =
        start((struct running_report_limits){MIB, .whole_stacks = 20});
    for (uint32_t i = 0; i < 1024; i++) {
        const char *stack = "main";
        for (int bit = 0; bit < 10; bit++)
            stack = scratch_text("%s|%s", stack, i >> bit & 1 ? "left" : "right");
        record_heap(&recording, AT(.sequence = i), scratch_text("%s|leaf", stack), HEAP(MIB),
                    false);
    }
    assert_in_range(recording.report->stacks.table.count, 20, 100);
    const char *text = fixture_summary(&recording);
    assert_contains(text, "1 GiB 100%  leaf");
    assert_contains(text, "only their innermost frames");
}

/* Allocations are counted as they come, and live bytes are read from the file afterwards. */
static void a_function_that_its_file_renames_has_one_name(void **state)
{
    (void)state;
    struct running_report recording = start(RUNNING_REPORT_LIMITS);
    record_heap(&recording, AT(.final = true), "main|other", HEAP(MIB, MIB, MIB), false);
    assert_true(running_report_finish(&recording, NULL));
    assert_int_equal(recording.report->stacks.table.count, 1);
    running_report_clear(&recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_run_keeps_its_totals_and_its_leak_in_little_memory),
        cmocka_unit_test(snapshots_beyond_the_memory_limit_come_from_the_folder_or_are_named),
        cmocka_unit_test(last_snapshots_are_the_last_to_leave_memory),
        cmocka_unit_test(endless_new_stacks_are_cut_and_keep_their_totals),
        cmocka_unit_test(a_function_that_its_file_renames_has_one_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
