#include "tests/time/subject.h"

#define WALL "SMOLDER_PROFILES=wall"
#define MUTEX "SMOLDER_PROFILES=mutex"

static void assert_sleeps(const char *program)
{
    struct child child = subject_run_in(IN_PROGRAM, program, "sleeps", STRINGS(WALL));
    struct profiles *profiles = profiles_load(child.folder, "wall");
    for (const char *const *name =
             STRINGS("in_sleep", "in_poll", "in_select", "in_epoll", "in_read", "in_condition");
         *name; name++) {
        assert_true(subject_figure(&child, *name) >= 890 * MS);
        assert_within_percent(profiles_cumulative(profiles, "wall", *name),
                              subject_figure(&child, *name), 5);
    }
    /* What a thread did after its last CPU sample has no stack. */
    int64_t working = profiles_cumulative(profiles, "wall", "in_work");
    assert_near(working, subject_figure(&child, "in_work"),
                45 * MS + profiles_cumulative(profiles, "wall", "[unknown]"));
    assert_true(working > 450 * MS);
    assert_contains(profiles_stack(profiles, "wall", "sleeps"), "main;sleeps");
    assert_int_equal(profiles_cumulative(profiles, "wall", "[incomplete*"), 0);
    assert_int_equal(profiles_count(child.folder, "cpu"), 0);
    profiles_destroy(profiles);
}

static void wall_time_covers_waits_and_cuts_none_short(void **state)
{
    (void)state;
    assert_sleeps(TEST_PROGRAM("time_waiting"));
}

static void wall_stacks_are_whole_with_frame_pointers(void **state)
{
    (void)state;
    assert_sleeps(TEST_PROGRAM("time_waiting_framed"));
}

static void wall_time_covers_a_child_that_only_sleeps(void **state)
{
    (void)state;
    struct child child = subject_run("time_waiting", "sleeps_in_child", WALL);
    struct profiles *profiles =
        profiles_load(child.folder, "wall", .pid = (uint32_t)subject_figure(&child, "child"));
    assert_within_percent(profiles_cumulative(profiles, "wall", "in_sleep"),
                          subject_figure(&child, "in_sleep"), 5);
    profiles_destroy(profiles);
}

static void the_wall_thread_does_not_keep_a_process_alive(void **state)
{
    (void)state;
    struct child child =
        subject_run_in(LAUNCHER, TEST_PROGRAM("time_waiting"), "main_ends_first", STRINGS(WALL));
    struct profiles *profiles = profiles_load(child.folder, "wall");
    assert_within_percent(profiles_cumulative(profiles, "wall", "in_sleep"),
                          subject_figure(&child, "in_sleep"), 5);
    profiles_destroy(profiles);
}

static void an_unreadable_proc_is_told_of_and_the_time_kept(void **state)
{
    (void)state;
    struct child child =
        subject_run_in(LAUNCHER, TEST_PROGRAM("time_waiting"), "not_dumpable", STRINGS(WALL));
    assert_contains(child.err, "cannot read /proc");
    struct profiles *profiles = profiles_load(child.folder, "wall");
    assert_true(profiles_total(profiles, "wall") > 2 * subject_figure(&child, "in_sleep") * 9 / 10);
    profiles_destroy(profiles);
}

static void lock_waits_are_timed_at_the_waiter(void **state)
{
    (void)state;
    struct child child = subject_run("time_waiting", "locks", MUTEX);
    struct profiles *profiles = profiles_load(child.folder, "mutex");
    for (const char *const *name =
             STRINGS("for_mutex", "for_reading", "for_writing", "until_timeout", "until_clock");
         *name; name++) {
        assert_int_equal(profiles_cumulative(profiles, "contentions", *name), 1);
        assert_near(profiles_cumulative(profiles, "delay", *name), subject_figure(&child, *name),
                    20 * MS);
    }
    assert_int_equal(profiles_total(profiles, "contentions"), 5);
    profiles_destroy(profiles);
}

/* Each wait takes a tenth of the threshold or more, so it counts 10 times at most: the standard
 * deviation of 3,000 is below 165 waits, or 5.5%. */
static void short_lock_waits_are_sampled_without_bias(void **state)
{
    (void)state;
    struct child child = subject_run("time_waiting", "short_waits", MUTEX, "SMOLDER_SEED=1",
                                     "SMOLDER_MUTEX_THRESHOLD=1ms");
    struct profiles *profiles = profiles_load(child.folder, "mutex");
    assert_within_percent(profiles_total(profiles, "contentions"), subject_figure(&child, "waits"),
                          28);
    assert_within_percent(profiles_total(profiles, "delay"), subject_figure(&child, "delay"), 28);
    profiles_destroy(profiles);
}

static void every_kind_of_lock_gives_the_same_results(void **state)
{
    (void)state;
    struct child plain = child_run(STRINGS(TEST_PROGRAM("time_waiting"), "lock_results"), NULL);
    struct child child =
        subject_run("time_waiting", "lock_results", MUTEX, "SMOLDER_MUTEX_THRESHOLD=1us");
    assert_contains(plain.out, "owner died=130");
    assert_string_equal(child.out, plain.out);
}

static void an_allocator_may_wait_for_locks(void **state)
{
    (void)state;
    struct child child =
        subject_run("time_waiting", "allocator_locks", "SMOLDER_PROFILES=memory,cpu,wall,mutex",
                    "SMOLDER_MUTEX_THRESHOLD=1us",
                    "LD_PRELOAD=" SMOLDER_LIBRARY " " TEST_LIBRARY("time_locking_allocator"));
    struct profiles *profiles = profiles_load(child.folder, "mutex");
    assert_true(profiles_cumulative(profiles, "contentions", "allocate_large_blocks") > 0);
    profiles_destroy(profiles);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wall_time_covers_waits_and_cuts_none_short),
        cmocka_unit_test(wall_stacks_are_whole_with_frame_pointers),
        cmocka_unit_test(wall_time_covers_a_child_that_only_sleeps),
        cmocka_unit_test(the_wall_thread_does_not_keep_a_process_alive),
        cmocka_unit_test(an_unreadable_proc_is_told_of_and_the_time_kept),
        cmocka_unit_test(lock_waits_are_timed_at_the_waiter),
        cmocka_unit_test(short_lock_waits_are_sampled_without_bias),
        cmocka_unit_test(every_kind_of_lock_gives_the_same_results),
        cmocka_unit_test(an_allocator_may_wait_for_locks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
