/* What an attached process's profiles hold. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/attach/attaching.h"
#include "tests/standin/standin.h"

#define ALLOCATOR TEST_PROGRAM("attach_allocator")

enum { MIB = 1 << 20, EARLY_BYTES = 16 * MIB };

static void check_heap(const char *folder)
{
    struct profiles *heap = profiles_load(folder, "memory");
    assert_int_equal(profiles_flat(heap, "inuse_space", "leaked_blocks"), MIB);
    assert_int_equal(profiles_flat(heap, "alloc_space", "freed_blocks"), 3000);
    assert_int_equal(profiles_flat(heap, "inuse_space", "freed_blocks"), 0);
    assert_int_equal(profiles_flat(heap, "inuse_space", "lazy_blocks"), 6400);
    assert_int_equal(profiles_flat(heap, "inuse_space", "pointer_blocks"), 3000);
    assert_int_equal(profiles_cumulative(heap, "inuse_space", "libc_blocks"), 10);
    assert_int_equal(profiles_flat(heap, "alloc_space", "early_blocks"), 0);
    assert_string_equal(profiles_comment(heap, "attached"), "1");
    profiles_destroy(heap);
}

static void every_way_to_allocate_is_seen_each_time(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{(ALLOCATOR), NULL},
                                           {(TEST_PROGRAM("attach_allocator_fixed")), NULL},
                                           {(TEST_PROGRAM("attach_allocator_bare")), NULL},
                                           {(ALLOCATOR), ("LD_PRELOAD=" JEMALLOC)}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct child subject = subject_start(STRINGS(cases[i][0]), STRINGS(cases[i][1]));
        for (int time = 0; time < 2; time++) {
            struct child attach = attach_start(subject.pid, STRINGS("--profiles=memory"));
            subject_order(&subject, "allocate");
            check_heap(attach_finish(&attach));
            subject_order(&subject, "allocate");
        }
        subject_finish(&subject, 0);
    }
}

static void it_ends_with_all_three_profiles_and_a_summary(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
    struct child attach = attach_start(subject.pid, STRINGS("--exit-timeout=1m", "--cpu-hz=1000"));
    subject_order(&subject, "allocate");
    subject_order(&subject, "plugin");
    subject_order(&subject, "burn");
    const char *folder = attach_finish(&attach);
    assert_contains(attach.err, "leaked_blocks");
    assert_contains(attach.err, "flame graph: ");
    assert_lacks(attach.err, "killed");
    assert_lacks(attach.err, "blocks the CPU timers");
    struct profiles *heap = profiles_load(folder, "memory"), *cpu = profiles_load(folder, "cpu");
    struct profiles *resident = profiles_load(folder, "resident");
    assert_int_equal(profiles_flat(heap, "inuse_space", "plugin_blocks"), 5000);
    assert_contains(profiles_stack(cpu, "cpu", "burn"), "main;burn");
    assert_int_equal(profiles_cumulative(resident, "resident_space", "mapped_pages"), MIB);
    assert_in_range(
        profiles_flat(resident, "resident_space", "[free, or allocated before profiling]"),
        EARLY_BYTES, EARLY_BYTES + MIB);
    profiles_destroy(heap);
    profiles_destroy(cpu);
    profiles_destroy(resident);
    subject_finish(&subject, 0);
}

static void it_ends_by_the_clock_by_detach_or_with_the_process(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
    command_run(0, "attach", subject.pid, STRINGS("--duration=1ms", "--profiles=cpu"));
    struct child attach = attach_start(subject.pid, STRINGS("--profiles=cpu"));
    assert_contains(command_run(1, "attach", subject.pid, NULL).err, "attached already");
    command_run(0, "detach", subject.pid, NULL);
    child_wait(&attach);
    assert_int_equal(attach.status, 0);
    assert_contains(command_run(1, "detach", subject.pid, NULL).err, "not attached");

    attach = attach_start(subject.pid, NULL);
    subject_order(&subject, "allocate");
    subject_finish(&subject, 0);
    child_wait(&attach);
    assert_int_equal(attach.status, 0);
    check_heap(scratch_text("%s/smolder-profiles", attach.folder));
}

static void a_missed_free_is_no_leak_without_a_warning(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
    struct child attach =
        attach_start(subject.pid, STRINGS("--profiles=memory", "--interval=100ms"));
    const char *folder = scratch_text("%s/smolder-profiles", attach.folder);
    for (int rounds = 0; profiles_count(folder, "memory") < 8; rig_nap(&rounds, "profiles"))
        subject_order(&subject, "miss");
    attach_finish(&attach);
    assert_contains(attach.err, "pointer to free that was copied earlier");
    struct child report = child_run(STRINGS((SMOLDER_COMMAND), "report", folder, "--leaks"), NULL);
    assert_contains(report.out, "pointer to free that was copied earlier");
    subject_finish(&subject, 0);
}

static pid_t fork_worker(const struct child *subject)
{
    size_t before;
    scratch_read(subject->out_path, &before);
    subject_order(subject, "fork");
    const char *line;
    for (int rounds = 0;
         !(line = strstr(scratch_read(subject->out_path, NULL) + before, "worker "));)
        rig_nap(&rounds, "a worker");
    return (pid_t)strtol(line + strlen("worker "), NULL, 10);
}

static void work(const struct child *subject, pid_t worker)
{
    kill(worker, SIGUSR1);
    child_await_text(subject->out_path, scratch_text("worked %d", worker));
}

static void forks_follow_and_a_flag_takes_earlier_children(void **state)
{
    (void)state;
    for (int takes_children = 0; takes_children < 2; takes_children++) {
        struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
        pid_t workers[2] = {fork_worker(&subject)};
        struct child attach = attach_start(
            subject.pid, STRINGS("--profiles=memory", takes_children ? "--children" : NULL));
        workers[1] = fork_worker(&subject);
        work(&subject, workers[0]);
        work(&subject, workers[1]);
        const char *folder = attach_finish(&attach);
        assert_int_equal(profiles_count(folder, "memory", .pid = workers[0]) > 0, takes_children);
        for (int i = !takes_children; i < 2; i++) {
            struct profiles *heap = profiles_load(folder, "memory", .pid = workers[i]);
            assert_int_equal(profiles_flat(heap, "inuse_space", "leaked_blocks"), MIB);
            profiles_destroy(heap);
            assert_contains(command_run(1, "detach", workers[i], NULL).err, "not attached");
        }
        subject_finish(&subject, 0);
    }
}

static void check_sidecar(const struct child *subject, pid_t pid)
{
    struct rig rig = rig_plan();
    rig_start(&rig, NULL);
    command_run(0, "attach", pid, STRINGS("--socket", rig.socket));
    subject_order(subject, "allocate");
    command_run(0, "detach", pid, NULL);
    rig_stop(&rig);
    check_heap(rig.output);
}

static void a_sidecar_takes_the_process(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
    check_sidecar(&subject, subject.pid);
    subject_finish(&subject, 0);
}

static void it_works_after_the_main_thread_has_ended(void **state)
{
    (void)state;
    struct child subject =
        subject_start(STRINGS(TEST_PROGRAM("attach_hostile"), "no_main_thread"), NULL);
    child_await_text(scratch_text("/proc/%d/status", subject.pid), "State:\tZ");
    command_run(0, "attach", subject.pid, STRINGS("--duration=1ms"));
    subject_finish(&subject, 0);
}

/* No /proc, no libraries and no way to our sockets. */
static void it_works_into_an_empty_container(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(ALLOCATOR, "confined"), NULL);
    if (strstr(scratch_read(subject.out_path, NULL), "unconfined")) {
        child_wait(&subject);
        print_message("making namespaces takes root\n");
        skip();
    }
    const char *line = strstr(child_await_text(subject.out_path, "inner "), "inner ");
    pid_t inner = (pid_t)strtol(line + strlen("inner "), NULL, 10);
    struct child attach = attach_start(inner, NULL);
    subject_order(&subject, "allocate");
    const char *folder = attach_finish(&attach);
    check_heap(folder);
    check_sidecar(&subject, inner);
    subject_finish(&subject, 0);
}

static void it_pushes_to_a_server(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    struct child subject = subject_start(STRINGS(ALLOCATOR), NULL);
    struct child attach =
        attach_start(subject.pid, STRINGS("--server", standin_url(server), "--exit-timeout=1m"));
    subject_order(&subject, "allocate");
    attach_finish(&attach);
    assert_int_equal(
        standin_latest(server, QUERY(.type = TYPE_INUSE_SPACE, .leaf = "leaked_blocks")).total,
        MIB);
    standin_stop(server);
    subject_finish(&subject, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_allocate_is_seen_each_time),
        cmocka_unit_test(it_ends_with_all_three_profiles_and_a_summary),
        cmocka_unit_test(it_ends_by_the_clock_by_detach_or_with_the_process),
        cmocka_unit_test(a_missed_free_is_no_leak_without_a_warning),
        cmocka_unit_test(forks_follow_and_a_flag_takes_earlier_children),
        cmocka_unit_test(it_pushes_to_a_server),
        cmocka_unit_test(a_sidecar_takes_the_process),
        cmocka_unit_test(it_works_after_the_main_thread_has_ended),
        cmocka_unit_test(it_works_into_an_empty_container),
    };
    return attaching_is_possible() ? cmocka_run_group_tests(tests, NULL, NULL) : TEST_SKIPPED;
}
