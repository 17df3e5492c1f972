/* The agent's threads inside a program that does unusual things to its process. */
#include "tests/heap/runs.h"
#include "tests/standin/standin.h"

#define HOST (TEST_PROGRAM("runtime_host"))
#define MIB (INT64_C(1) << 20)
#define PATIENT "SMOLDER_EXIT_TIMEOUT=20s"

static void skip_if_not_permitted(const char *scenario)
{
    if (child_run(STRINGS(HOST, scenario), NULL).status == TEST_SKIPPED)
        skip();
}

static void profiling_goes_on_across(void **scenario)
{
    skip_if_not_permitted(*scenario);
    const char *folder = scratch_folder();
    /* After setuid, the wall sampler may warn that /proc is closed to it. */
    run_quietly(STRINGS(HOST, *scenario),
                STRINGS(PRELOAD, EVERY_BLOCK, PATIENT, scratch_text("SMOLDER_OUTPUT=%s", folder),
                        "SMOLDER_PROFILES=memory,cpu,wall", "SMOLDER_LOG=error"));
    struct profiles *heap = profiles_load(folder, "memory");
    assert_int_equal(profiles_flat(heap, "alloc_space", "before"), 8 * MIB);
    assert_int_equal(profiles_flat(heap, "inuse_space", "before"), 8 * MIB);
    assert_int_equal(profiles_flat(heap, "alloc_space", "after"), 16 * MIB);
    profiles_destroy(heap);
}

static void a_child_that_inherits_the_loaders_lock_is_profiled_and_exits(void **state)
{
    (void)state;
    struct child child =
        child_run(STRINGS(HOST, "loader"), STRINGS(PRELOAD, EVERY_BLOCK, TO_FILES, PATIENT));
    assert_int_equal(child.status, 0);
    struct profiles *heap = profiles_load(output_of(&child), "memory");
    assert_int_equal(heap->process_count, 2);
    profiles_destroy(heap);
}

static void a_signal_handler_may_fork_inside_a_hook(void **state)
{
    (void)state;
    /* Outside, since libc's own fork is not safe in the malloc of a program with threads. */
    struct child child = child_run(
        STRINGS((SMOLDER_COMMAND), "run", "--sample-bytes", "1", "--", HOST, "handler"), NULL);
    require(child.status == 0, "%s", child.err);
    assert_contains(child.err, "allocated");
}

static void the_process_ends_with_its_last_thread_even_without_proc(void **state)
{
    (void)state;
    skip_if_not_permitted("jail");
    assert_int_equal(child_run(STRINGS(HOST, "jail"), STRINGS(PRELOAD, TO_FILES)).status, 0);
}

static void what_a_librarys_destructor_frees_is_no_leak(void **state)
{
    (void)state;
    struct profiles *heap =
        heap_of(STRINGS(HOST, "library"), STRINGS(PRELOAD, EVERY_BLOCK, TO_FILES));
    assert_int_equal(profiles_flat(heap, "alloc_space", "library_hold"), 32 * MIB);
    assert_int_equal(profiles_flat(heap, "inuse_space", "library_hold"), 0);
    profiles_destroy(heap);
}

static void the_program_may_change_its_environment_while_the_agent_loads(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    run_quietly(STRINGS(HOST, "environment"),
                STRINGS(PRELOAD, TO_FILES, PATIENT, standin_setting(server),
                        "PYROSCOPE_UPLOAD_INTERVAL=200ms"));
    assert_true(standin_push_count(server, NULL) > 0);
    standin_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"profiling_goes_on_across_a_change_of_user", profiling_goes_on_across, NULL, NULL,
         "capabilities"},
        {"profiling_goes_on_across_unshare", profiling_goes_on_across, NULL, NULL, "namespace"},
        cmocka_unit_test(a_child_that_inherits_the_loaders_lock_is_profiled_and_exits),
        cmocka_unit_test(a_signal_handler_may_fork_inside_a_hook),
        cmocka_unit_test(the_process_ends_with_its_last_thread_even_without_proc),
        cmocka_unit_test(what_a_librarys_destructor_frees_is_no_leak),
        cmocka_unit_test(the_program_may_change_its_environment_while_the_agent_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
