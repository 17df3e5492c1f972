#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/processor.h"
#include "tests/time/subject.h"

#define CPU_ONLY "SMOLDER_PROFILES=cpu"

/* With the agent outside, all that getrusage counts is the program's. */
static struct child launch(const char *scenario)
{
    return subject_run_in(LAUNCHER, TEST_PROGRAM("time_busy"), scenario, STRINGS(CPU_ONLY));
}

static int64_t cpu_in(const struct profiles *profiles, const char *function)
{
    return profiles_cumulative(profiles, "cpu", function);
}

static int64_t jiffy_ns(void)
{
    struct timespec jiffy;
    clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
    return jiffy.tv_nsec;
}

/* A thread's time after its last sample is [unknown]. The margin has room for a tick and a jiffy of
 * that. Each time that the thread is preempted, it can miss one more jiffy. */
static void assert_part(const struct profiles *profiles, const struct child *child,
                        const char *part, int percent)
{
    int64_t wanted = subject_figure(child, part), margin = wanted * percent / 100;
    int64_t unknown = cpu_in(profiles, "[unknown]");
    assert_true(unknown < profiles_total(profiles, "cpu") / 10);
    int64_t missed = MIN(unknown, subject_figure(child, "switches") * jiffy_ns());
    assert_in_range(cpu_in(profiles, part), wanted - margin - missed, wanted + margin);
}

static void assert_split(const struct child *child, int percent)
{
    struct profiles *profiles = profiles_load(child->folder, "cpu");
    assert_part(profiles, child, "heavy", percent);
    assert_part(profiles, child, "light", percent);
    assert_within_percent(profiles_total(profiles, "cpu"), subject_figure(child, "rusage"), 3);
    assert_lacks(child->err, "SMOLDER_CPU_SIGNAL");
    profiles_destroy(profiles);
}

static void threads_split_three_to_one(void **state)
{
    (void)state;
    struct child child = launch("threads");
    assert_split(&child, 5);
}

static void functions_split_three_to_one(void **state)
{
    (void)state;
    struct child child = launch("functions");
    assert_split(&child, 5);
}

/* Six sigma for `count` threads that use `total_ns` together. One that runs for t, less than a
 * jiffy J, is sampled with chance t / J and then weighs J, so its variance is t (J - t). A longer
 * one may get a sample that weighs a tick, which gives at most t times that. With jiffies of 4 ms
 * this comes to 15% of `heavy`. */
static int64_t short_threads_margin(int64_t total_ns, int64_t count)
{
    int64_t each_ns = total_ns / count, tick_ns = 10 * MS;
    return (int64_t)(6 * sqrt((double)total_ns *
                              (double)(each_ns < jiffy_ns() ? jiffy_ns() - each_ns : tick_ns)));
}

static void threads_shorter_than_a_tick_add_up(void **state)
{
    (void)state;
    struct child child = launch("short_threads");
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_within_percent(profiles_total(profiles, "cpu"), subject_figure(&child, "rusage"), 3);
    int64_t heavy = subject_figure(&child, "heavy"), light = subject_figure(&child, "light");
    int64_t count = subject_figure(&child, "each");
    /* The total is kept right, so the noisier function's error shows in both. */
    int64_t margin = MAX(short_threads_margin(heavy, count), short_threads_margin(light, count));
    /* A thread that is preempted resumes just after a jiffy, and may never meet one. That befalls
     * the longer threads, and what they miss goes to the samples that are taken. */
    int64_t moved = subject_figure(&child, "preempted");
    assert_in_range(cpu_in(profiles, "heavy"), MAX(heavy - margin - moved, 0), heavy + margin);
    assert_in_range(cpu_in(profiles, "light"), MAX(light - margin, 0), light + margin + moved);
    assert_true(cpu_in(profiles, "heavy") > heavy / 2);
    assert_true(cpu_in(profiles, "heavy") > cpu_in(profiles, "light"));
    profiles_destroy(profiles);
}

/* The samples are steered to add up to the time for which timers ran, to within eight ticks. That
 * time is the function's, and a few microseconds of each thread around it. */
static void starting_and_ending_threads_counts_but_not_for_their_work(void **state)
{
    (void)state;
    for (enum home home = IN_PROGRAM; home <= LAUNCHER; home++) {
        struct child child =
            subject_run_in(home, TEST_PROGRAM("time_busy"), "tiny_threads", STRINGS(CPU_ONLY));
        struct profiles *profiles = profiles_load(child.folder, "cpu");
        assert_within_percent(profiles_total(profiles, "cpu"), subject_figure(&child, "own"), 3);
        assert_near(cpu_in(profiles, "run_for_a_moment"), subject_figure(&child, "light"),
                    80 * MS + subject_figure(&child, "light") / 10);
        profiles_destroy(profiles);
    }
}

/* Each has a chance of about one in a thousand. */
static void processes_shorter_than_a_tick_mostly_report_nothing(void **state)
{
    (void)state;
    size_t reports = 0;
    for (int i = 0; i < 20; i++) {
        struct child child = subject_run("time_busy", "nothing", CPU_ONLY, "SMOLDER_CPU_HZ=1");
        reports += profiles_count(child.folder, "cpu");
    }
    assert_in_range(reports, 0, 3);
}

static void ended_threads_leave_nothing_behind(void **state)
{
    (void)state;
    struct child child = subject_run("time_busy", "churn", CPU_ONLY);
    assert_true(subject_figure(&child, "mappings") < 100);
    assert_true(subject_figure(&child, "timers") <= 1);
}

static void a_thread_older_than_the_start_is_sampled(void **state)
{
    (void)state;
    struct child child = child_run(STRINGS(TEST_PROGRAM("time_busy"), "late_start"), NULL);
    assert_int_equal(child.status, 0);
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_near(cpu_in(profiles, "heavy"), subject_figure(&child, "heavy"), EDGES);
    assert_int_equal(cpu_in(profiles, "light"), 0);
    profiles_destroy(profiles);
}

static void restarts_are_safe_with_a_fatal_signal(void **state)
{
    (void)state;
    struct child child = subject_run("time_busy", "restarts", "SMOLDER_PROFILES=cpu,wall,mutex",
                                     "SMOLDER_CPU_SIGNAL=PROF", "SMOLDER_CPU_HZ=1000");
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_true(cpu_in(profiles, "light") > subject_figure(&child, "light") - EDGES);
    profiles_destroy(profiles);
}

static void a_forked_child_reports_its_own_time(void **state)
{
    (void)state;
    struct child child = subject_run("time_busy", "forks", CPU_ONLY);
    struct profiles *profiles =
        profiles_load(child.folder, "cpu", .pid = (uint32_t)subject_figure(&child, "child"));
    assert_near(cpu_in(profiles, "heavy"), subject_figure(&child, "heavy"), EDGES);
    assert_int_equal(cpu_in(profiles, "light"), 0);
    profiles_destroy(profiles);
}

static struct child emulate(enum home home, const char *scenario)
{
    const char *emulator = ON_PROCESSOR("/usr/bin/qemu-x86_64", "/usr/bin/qemu-aarch64");
    const char *program = TEST_PROGRAM("time_busy"), *command = SMOLDER_COMMAND;
    if (access(emulator, X_OK) != 0) {
        print_message("skipped: %s is missing\n", emulator);
        skip();
    }
    if (home == IN_PROGRAM)
        return child_run(STRINGS(emulator, program, scenario),
                         STRINGS("SMOLDER_PROFILES=cpu,wall", "SMOLDER_OUTPUT=."));
    /* The program links the library, and the emulator is not to load it. */
    return child_run(STRINGS(command, "run", "--output", ".", "--", "env", "-u", "LD_PRELOAD",
                             emulator, program, scenario),
                     STRINGS(CPU_ONLY));
}

static void a_program_in_an_emulator_keeps_its_names_forks_and_handlers(void **state)
{
    (void)state;
    struct child child = emulate(LAUNCHER, "forks");
    require(child.status == 0, "%s", child.err);
    struct profiles *profiles =
        profiles_load(child.folder, "cpu", .pid = (uint32_t)subject_figure(&child, "child"));
    assert_near(cpu_in(profiles, "heavy"), subject_figure(&child, "heavy"), EDGES);
    assert_int_equal(cpu_in(profiles, "light"), 0);
    profiles_destroy(profiles);
    assert_int_equal(emulate(IN_PROGRAM, "forks").status, 0);
    assert_int_equal(emulate(IN_PROGRAM, "forks_among_threads").status, 0);
    child_await_text(emulate(IN_PROGRAM, "becomes_a_daemon").out_path, "survived");
    assert_int_equal(emulate(LAUNCHER, "ends_in_a_handler").status, SIGTERM);
}

static void a_thread_without_a_timer_is_counted_and_told_of(void **state)
{
    (void)state;
    struct child child = subject_run("time_busy", "no_timers", CPU_ONLY);
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_near(cpu_in(profiles, "[unknown]"), subject_figure(&child, "heavy"), EDGES);
    assert_contains(child.err, "no CPU timer");
    profiles_destroy(profiles);
}

static void stacks_are_whole_in_handlers_malloc_and_the_vdso(void **state)
{
    (void)state;
    struct child child =
        subject_run("time_busy", "awkward_places", "SMOLDER_SAMPLE_BYTES=1", "SMOLDER_CPU_HZ=1000");
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    for (const char *const *place = STRINGS("raise_signal", "allocate", "read_the_time"); *place;
         place++)
        assert_near(cpu_in(profiles, *place), subject_figure(&child, *place), EDGES);
    assert_int_equal(cpu_in(profiles, "[incomplete*"), 0);
    profiles_destroy(profiles);
}

static void code_without_unwind_data_keeps_its_weight(void **state)
{
    (void)state;
    struct child child = subject_run("time_busy", "bare_code", CPU_ONLY);
    struct profiles *profiles = profiles_load(child.folder, "cpu");
    assert_near(cpu_in(profiles, "without_unwind_data"), subject_figure(&child, "bare"), 2 * EDGES);
    assert_contains(profiles_stack(profiles, "cpu", "without_unwind_data"), "[incomplete");
    profiles_destroy(profiles);
}

static void points_count_time_and_not_themselves(void **state)
{
    (void)state;
    struct child child =
        subject_run("time_busy", "points", "SMOLDER_CLOCK=points", "SMOLDER_PROFILES=cpu,wall");
    assert_true(subject_figure(&child, "timers") <= 0);
    assert_int_equal(subject_figure(&child, "handlers"), 0);
    struct profiles *cpu = profiles_load(child.folder, "cpu");
    assert_near(cpu_in(cpu, "many_points"), subject_figure(&child, "many"), EDGES);
    assert_near(cpu_in(cpu, "few_points"), subject_figure(&child, "few"), EDGES);
    assert_near(cpu_in(cpu, "allocation_points"), subject_figure(&child, "allocating"), EDGES);
    assert_near(cpu_in(cpu, "[unknown]"), subject_figure(&child, "heavy"), EDGES);
    struct profiles *wall = profiles_load(child.folder, "wall");
    assert_within_percent(profiles_total(wall, "wall"), subject_figure(&child, "elapsed"), 5);
    assert_true(profiles_cumulative(wall, "wall", "[unknown]") > 500 * MS - EDGES);
    profiles_destroy(cpu);
    profiles_destroy(wall);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_split_three_to_one),
        cmocka_unit_test(functions_split_three_to_one),
        cmocka_unit_test(threads_shorter_than_a_tick_add_up),
        cmocka_unit_test(starting_and_ending_threads_counts_but_not_for_their_work),
        cmocka_unit_test(processes_shorter_than_a_tick_mostly_report_nothing),
        cmocka_unit_test(ended_threads_leave_nothing_behind),
        cmocka_unit_test(a_thread_older_than_the_start_is_sampled),
        cmocka_unit_test(restarts_are_safe_with_a_fatal_signal),
        cmocka_unit_test(a_forked_child_reports_its_own_time),
        cmocka_unit_test(a_program_in_an_emulator_keeps_its_names_forks_and_handlers),
        cmocka_unit_test(a_thread_without_a_timer_is_counted_and_told_of),
        cmocka_unit_test(stacks_are_whole_in_handlers_malloc_and_the_vdso),
        cmocka_unit_test(code_without_unwind_data_keeps_its_weight),
        cmocka_unit_test(points_count_time_and_not_themselves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
