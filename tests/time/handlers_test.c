/* The program's own signals and waits are as they would be without smolder. */
#include <unistd.h>

#include "tests/time/subject.h"

#define PRELOAD "LD_PRELOAD=" SMOLDER_LIBRARY
/* A tick in every jiffy, and a critical section in every allocation. */
#define BUSY "SMOLDER_CPU_HZ=1000", "SMOLDER_SAMPLE_BYTES=1"

static struct child run_in(enum home home, const char *program, const char *scenario)
{
    return subject_run_in(home, program, scenario,
                          home == LAUNCHER ? STRINGS(BUSY) : STRINGS(BUSY, PRELOAD));
}

static void passes_in_every_home(void **scenario)
{
    const char *program = TEST_PROGRAM("time_handlers");
    struct child bare = child_run(STRINGS(program, *scenario), NULL);
    require(bare.status == 0, "it fails unprofiled:\n%s", bare.err);
    for (enum home home = IN_PROGRAM; home <= SIDECAR; home++)
        run_in(home, program, *scenario);
}

/* The kernel also passes over a thread that is preempted with a tick pending, or is learning a new
 * address. Blocking signals in critical sections sent about every fourth astray. */
static void signals_for_the_process_stay_with_the_main_thread(void **state)
{
    (void)state;
    struct child child = run_in(LAUNCHER, TEST_PROGRAM("time_handlers"), "signals_for_the_process");
    assert_in_range(subject_figure(&child, "all_strays"), 0, 15);
}

static void the_dump_signals_handler_gets_the_mask_of_the_wait(void **state)
{
    (void)state;
    subject_run("time_handlers", "masks_of_waits", PRELOAD, "SMOLDER_DUMP_SIGNAL=USR1");
}

static void gdb_stops_at_no_signal_of_ours(void **state)
{
    (void)state;
    static const char *const scenarios[] = {"takes_our_signal", "takes_every_signal"};
    const char *program = TEST_PROGRAM("time_handlers"), *preload = "set environment " PRELOAD;
    for (size_t i = 0; i < 2; i++) {
        struct child gdb =
            child_run(STRINGS("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex",
                              "set startup-with-shell off", "-ex", preload, "-ex", "run", "--args",
                              program, scenarios[i]),
                      STRINGS("SMOLDER_OUTPUT=."));
        if (gdb.status == 127 || strstr(gdb.err, "Operation not permitted")) {
            print_message("skipped: gdb is missing, or may not trace\n");
            skip();
        }
        assert_contains(gdb.out, "exited normally");
        assert_int_equal(strstr(gdb.err, "gdb would stop") != NULL, i == 1);
    }
}

static struct child run_rings(enum home home, const char *program, const char *scenario,
                              int most_early)
{
    struct child child = subject_run_in(
        home, program, scenario, STRINGS("SMOLDER_CPU_HZ=250", home == LAUNCHER ? NULL : PRELOAD));
    if (subject_figure(&child, "early") < 0)
        skip();
    assert_in_range(subject_figure(&child, "early"), 0, most_early);
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    if (home != IN_PROGRAM)
        assert_near(profiles_total(profiles, "cpu"), subject_figure(&child, "total"), EDGES);
    assert_in_range(profiles_cumulative(profiles, "cpu", "compute"), 1,
                    subject_figure(&child, "compute") + EDGES);
    profiles_destroy(profiles);
    return child;
}

static void no_wait_in_liburing_is_cut_short(void **state)
{
    (void)state;
    for (enum home home = IN_PROGRAM; home <= SIDECAR; home++) {
        struct child child = run_rings(home, TEST_PROGRAM("time_rings"), "liburing", 0);
        if (home != SIDECAR)
            assert_int_equal(scratch_count(child.err, "io_uring"), 1);
        struct profiles *profiles = profiles_load(child.folder, "cpu");
        assert_true(profiles_flat(profiles, "cpu", "[kernel]") > 150 * MS);
        profiles_destroy(profiles);
    }
}

static void a_wait_through_libc_is_whole_and_keeps_its_stack(void **state)
{
    (void)state;
    struct child child = run_rings(LAUNCHER, TEST_PROGRAM("time_rings_static"), "libc", 0);
    assert_lacks(child.err, "io_uring");
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_near(profiles_cumulative(profiles, "cpu", "read_and_wait"), 300 * MS, EDGES);
    profiles_destroy(profiles);
}

/* Nothing shows such a call until a tick has met it. */
static void inlined_waits_are_noticed_at_the_first_tick(void **state)
{
    (void)state;
    struct child child = run_rings(LAUNCHER, TEST_PROGRAM("time_rings_static"), "liburing", 1);
    assert_contains(child.err, "io_uring");
}

#define IN_EVERY_HOME(name, scenario)                     \
    {                                                     \
#name, passes_in_every_home, NULL, NULL, scenario \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        IN_EVERY_HOME(its_own_cpu_timer_hits_its_own_code, "own_cpu_timer"),
        IN_EVERY_HOME(also_with_a_small_alternate_stack, "own_cpu_timer_and_small_stack"),
        IN_EVERY_HOME(gprofs_timer_wakes_no_sleeping_thread, "profiles_itself"),
        IN_EVERY_HOME(real_time_signals_keep_their_order, "queued_signals"),
        IN_EVERY_HOME(a_full_queue_loses_no_signal, "full_signal_queue"),
        IN_EVERY_HOME(no_stop_is_cancelled, "stopped_and_continued"),
        IN_EVERY_HOME(handlers_chain_past_the_hooks, "chained_handlers"),
        IN_EVERY_HOME(ignored_signals_stay_so_after_exec, "ignores_and_execs"),
        IN_EVERY_HOME(a_handler_has_the_whole_of_its_threads_stack, "deep_handlers"),
        IN_EVERY_HOME(a_handler_may_switch_fibers, "switching_handlers"),
        IN_EVERY_HOME(only_the_handlers_that_ask_get_the_alternate_stack,
                      "handles_all_on_either_stack"),
        IN_EVERY_HOME(a_runtime_keeps_the_alternate_stack_that_it_found, "acts_like_go"),
        IN_EVERY_HOME(a_handler_gets_the_mask_of_the_wait, "masks_of_waits"),
        cmocka_unit_test(signals_for_the_process_stay_with_the_main_thread),
        cmocka_unit_test(the_dump_signals_handler_gets_the_mask_of_the_wait),
        cmocka_unit_test(gdb_stops_at_no_signal_of_ours),
        cmocka_unit_test(no_wait_in_liburing_is_cut_short),
        cmocka_unit_test(a_wait_through_libc_is_whole_and_keeps_its_stack),
        cmocka_unit_test(inlined_waits_are_noticed_at_the_first_tick),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
