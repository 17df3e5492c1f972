/* Programs that run under a sanitizer or Valgrind. */
#include <unistd.h>

#include "tests/hazards/compare.h"

#define EVERY_PROFILE "SMOLDER_PROFILES=memory,cpu,wall,mutex"

static void check_has_stacks(struct run *run)
{
    assert_true(run_total(run, TYPE_CPU, "checked_work") > 0);
    /* Only smolder's own threads do, and they are none of the program's. */
    require(!strstr(run_log(run), "blocks the CPU timers' signal"), "%s", run_log(run));
}

static struct child run_inside(const char *const *argv)
{
    return child_run(argv, STRINGS(("LD_PRELOAD=" SMOLDER_LIBRARY), "SMOLDER_OUTPUT=profiles",
                                   "SMOLDER_EXIT_TIMEOUT=20s", EVERY_PROFILE));
}

static void check_build(const char *program, const char *finding)
{
    if (access(program, X_OK) != 0) {
        print_message("skipped: that compiler or its sanitizer is missing\n");
        skip();
    }
    compare("is_correct", program, APART, .timed = true, .may_warn = true, .no_mark = true,
            .check = check_has_stacks);
    assert_contains(run_inside(STRINGS(program, "is_faulty")).err, finding);
    struct child hasty = child_run(STRINGS(program, "forks_while_the_agent_runs"),
                                   STRINGS(("LD_PRELOAD=" SMOLDER_LIBRARY),
                                           "SMOLDER_OUTPUT=profiles", "SMOLDER_EXIT_TIMEOUT=0"));
    require(hasty.status == 0, "%s", hasty.err);
}

TEST(thread_sanitizer_of_gcc)
{
    check_build(TEST_PROGRAM("checked_gcc_thread"), "data race");
}

TEST(thread_sanitizer_of_clang)
{
    check_build(TEST_PROGRAM("checked_clang_thread"), "data race");
}

TEST(memory_sanitizer)
{
    check_build(TEST_PROGRAM("checked_clang_memory"), "use-of-uninitialized-value");
}

TEST(address_sanitizer_of_gcc)
{
    check_build(TEST_PROGRAM("checked_gcc_address"), "heap-buffer-overflow");
}

TEST(address_sanitizer_of_clang)
{
    check_build(TEST_PROGRAM("checked_clang_address"), "heap-buffer-overflow");
}

#define VALGRIND "/usr/bin/valgrind", "-q", "--leak-check=full", "--error-exitcode=9"

TEST(valgrind_finds_the_programs_errors_and_no_others)
{
    if (access("/usr/bin/valgrind", X_OK) != 0) {
        print_message("skipped: Valgrind is missing\n");
        skip();
    }
    const char *program = TEST_PROGRAM("checked_plain"), *command = SMOLDER_COMMAND;
    struct child inside = run_inside(STRINGS(VALGRIND, program, "is_correct"));
    require(inside.status == 0 && !strstr(inside.err, "=="), "%s", inside.err);
    inside = run_inside(STRINGS(VALGRIND, program, "has_texts_on_the_heap"));
    require(inside.status == 0 && !strstr(inside.err, "=="), "%s", inside.err);
    struct child launched = child_run(STRINGS(command, "run", "--", VALGRIND, program, "is_faulty"),
                                      STRINGS(EVERY_PROFILE));
    assert_int_equal(launched.status, 9);
    assert_contains(launched.err, "0 bytes after a block of size 8");
    require(!strstr(launched.err, "Syscall param") && !strstr(launched.err, " lost in "), "%s",
            launched.err);
}

RUN_TESTS(cmocka_unit_test(thread_sanitizer_of_gcc), cmocka_unit_test(thread_sanitizer_of_clang),
          cmocka_unit_test(memory_sanitizer), cmocka_unit_test(address_sanitizer_of_gcc),
          cmocka_unit_test(address_sanitizer_of_clang),
          cmocka_unit_test(valgrind_finds_the_programs_errors_and_no_others))
