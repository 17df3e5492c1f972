/* Programs that lock their memory, or must have one thread. */
#include <dlfcn.h>
#include <signal.h>

#include "tests/hazards/compare.h"
#include "tests/hazards/programs/scenario.h"

#define CONFINED TEST_PROGRAM("provoke_confined")

static void check_locked_work(struct run *run)
{
    run_expect_bytes(run, "while_locked", 2L * 5000 * 100);
    assert_true(run_total(run, TYPE_CPU, "while_locked") > 0);
}

TEST(an_ordinary_user_can_lock_memory_and_keeps_the_whole_allowance)
{
    compare("locks_within_an_allowance", CONFINED, .timed = true, .check = check_locked_work);
}

TEST(root_locks_none_of_our_memory)
{
    compare("locks_without_a_limit", CONFINED, .timed = true, .check = check_locked_work);
}

static void check_profiled_afterwards(struct run *run)
{
    assert_int_equal(run_total(run, TYPE_ALLOC_SPACE, "with_company"), MARK_BYTES);
    assert_true(run_total(run, TYPE_WALL, "with_company") > 0);
}

static void check_zygote(struct run *run)
{
    check_profiled_afterwards(run);
    assert_contains(run_log(run), "the program checks that it has one thread");
}

TEST(a_zygote_finds_one_thread_and_its_children_survive_their_filters)
{
    compare("zygote", CONFINED, .settings = APART, .timed = true, .may_warn = true,
            .check = check_zygote);
}

TEST(unshare_works_through_syscall_too)
{
    compare("unshares_by_number", CONFINED, .timed = true, .check = check_profiled_afterwards);
}

TEST(unshare_works_however_short_the_exit_timeout)
{
    struct child child = child_run(STRINGS(CONFINED, "unshares_by_number"),
                                   STRINGS(("LD_PRELOAD=" SMOLDER_LIBRARY),
                                           "SMOLDER_OUTPUT=profiles", "SMOLDER_EXIT_TIMEOUT=0"));
    require(child.status == 0 && !strstr(child.err, "no more profiles"), "%s", child.err);
}

TEST(a_filter_that_allows_our_calls_costs_nothing)
{
    compare("forbids_one_call", CONFINED, .timed = true, .check = check_profiled_afterwards);
}

static void check_ticks_stopped(struct run *run)
{
    assert_contains(run_log(run), "forbids rt_sigaction or rt_sigreturn");
}

TEST(ticks_stop_under_a_filter_against_handlers)
{
    compare("forbids_handlers", CONFINED, .settings = APART, .timed = true, .may_warn = true,
            .check = check_ticks_stopped);
    compare("forbids_new_handlers", CONFINED, .may_warn = true, .check = check_ticks_stopped);
}

TEST(a_thread_obeys_the_filter_that_it_inherits)
{
    compare("passes_a_filter_to_a_thread", CONFINED, .may_warn = true);
}

TEST(our_threads_obey_the_filters_that_bind_them)
{
    compare("forks_without_sockets", CONFINED, .timed = true, .may_warn = true);
}

TEST(no_thread_of_ours_is_taken_out_of_real_time_against_a_filter)
{
    compare("keeps_its_real_time_priority", CONFINED, .timed = true, .may_warn = true);
}

TEST(no_thread_of_ours_starts_under_a_filter_against_clone)
{
    compare("forbids_clone", CONFINED, .may_warn = true);
}

TEST(a_program_in_strict_mode_runs_and_ends)
{
    compare("enters_strict_mode", CONFINED, .timed = true, .may_warn = true);
}

TEST(our_threads_do_not_outlive_the_programs_last)
{
    compare("has_its_only_thread_killed", CONFINED, .timed = true, .status = 128 + SIGSYS);
    compare("ends_its_only_thread", CONFINED, .timed = true, .may_warn = true, .status = 3);
    compare("ends_main_under_a_filter", CONFINED, .timed = true, .may_warn = true);
}

TEST(threads_that_share_an_arena_with_ours_get_locked_blocks)
{
    compare("locks_with_few_arenas", CONFINED);
}

TEST(the_undefined_behavior_sanitizer_changes_nothing)
{
    if (!dlopen("libubsan.so.1", RTLD_LAZY)) {
        print_message("skipped: GCC's UndefinedBehaviorSanitizer is missing\n");
        skip();
    }
    compare("locks_with_few_arenas", CONFINED, .after = "libubsan.so.1");
}

RUN_TESTS(cmocka_unit_test(an_ordinary_user_can_lock_memory_and_keeps_the_whole_allowance),
          cmocka_unit_test(root_locks_none_of_our_memory),
          cmocka_unit_test(a_zygote_finds_one_thread_and_its_children_survive_their_filters),
          cmocka_unit_test(unshare_works_through_syscall_too),
          cmocka_unit_test(unshare_works_however_short_the_exit_timeout),
          cmocka_unit_test(a_filter_that_allows_our_calls_costs_nothing),
          cmocka_unit_test(ticks_stop_under_a_filter_against_handlers),
          cmocka_unit_test(a_thread_obeys_the_filter_that_it_inherits),
          cmocka_unit_test(our_threads_obey_the_filters_that_bind_them),
          cmocka_unit_test(no_thread_of_ours_is_taken_out_of_real_time_against_a_filter),
          cmocka_unit_test(no_thread_of_ours_starts_under_a_filter_against_clone),
          cmocka_unit_test(a_program_in_strict_mode_runs_and_ends),
          cmocka_unit_test(our_threads_do_not_outlive_the_programs_last),
          cmocka_unit_test(threads_that_share_an_arena_with_ours_get_locked_blocks),
          cmocka_unit_test(the_undefined_behavior_sanitizer_changes_nothing))
