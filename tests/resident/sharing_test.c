/* Forked workers each total their own RSS, and their service counts a shared page once. */
#include <unistd.h>

#include "tests/resident/runs.h"
#include "tests/standin/standin.h"

#define PUSHED "resident:resident_space:bytes:space:bytes"

static int64_t share_under(const struct run *run, const char *frame)
{
    return profiles_cumulative(run->profiles, SHARE, frame);
}

static void assert_each_has_all_its_pages(const struct run *run)
{
    assert_int_equal(run->profiles->process_count, SIBLINGS + 1);
    for (size_t i = 0; i < run->profiles->file_count; i++) {
        const struct profile *file = run->profiles->files[i];
        assert_int_equal(profile_total(file, (size_t)profile_find_type(file, SPACE)),
                         strtoll(profile_comment(file, "rss"), NULL, 10));
    }
    assert_int_equal(bytes_under(run, "map_common"), SIBLINGS * 2 * UNIT);
    assert_near(bytes_under(run, "heap_before_fork"), (SIBLINGS + 1) * 2 * UNIT, MIB);
    assert_near(bytes_under(run, "heap_of_worker"), SIBLINGS * UNIT, MIB);
}

static void assert_shared_pages_count_once(const struct run *run)
{
    assert_each_has_all_its_pages(run);
    assert_int_equal(share_under(run, "map_common"), 2 * UNIT);
    assert_near(share_under(run, "heap_before_fork"), 2 * UNIT, SIBLINGS * 2 * PAGE);
    assert_near(share_under(run, "heap_of_worker"), SIBLINGS * UNIT, 0);
    assert_true(share_under(run, "[files]") < bytes_under(run, "[files]") / 2);
}

static void shared_pages_count_once(void **state)
{
    struct run run = run_whole(*(const struct plan *)*state);
    assert_shared_pages_count_once(&run);
}

static void the_server_gets_each_page_once(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    struct run run = RUN(LAUNCHER, "family", .setting = standin_setting(server));
    assert_int_equal(standin_total(server, QUERY(.type = PUSHED, .function = "map_common")),
                     2 * UNIT);
    assert_int_equal(standin_total(server, QUERY(.type = PUSHED)),
                     profiles_total(run.profiles, SHARE));
    standin_stop(server);
}

static void a_lone_process_pushes_its_rss(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    struct run run = RUN(INSIDE, "brief", .setting = standin_setting(server));
    assert_int_equal(standin_latest(server, QUERY(.type = PUSHED)).total,
                     comment_number(&run, "rss"));
    standin_stop(server);
}

static struct run run_humble_family(enum home home)
{
    if (geteuid() != 0) {
        print_message("only root can give up its user\n");
        skip();
    }
    return RUN(home, "humble_family");
}

static void workers_that_drop_privileges_keep_their_pages(void **state)
{
    (void)state;
    struct run run = run_humble_family(LAUNCHER);
    assert_shared_pages_count_once(&run);
}

/* Their agents start when pagemap can no longer be opened. */
static void such_workers_with_agents_inside_say_that_they_are_coarse(void **state)
{
    (void)state;
    struct run run = run_humble_family(INSIDE);
    assert_each_has_all_its_pages(&run);
    size_t coarse = 0;
    for (size_t i = 0; i < run.profiles->file_count; i++)
        coarse += profile_comment(run.profiles->files[i], "resident.coarse") != NULL;
    assert_int_equal(coarse, SIBLINGS);
    /* The kernel rounds each share down to a KiB. With large pages, it shows that each lease is
     * rounded up to one. */
    assert_near(share_under(&run, "map_common"), 2 * UNIT, SIBLINGS * (PAGE > 4096 ? PAGE : 1024));
    assert_near(share_under(&run, "[heap]"), (2 + SIBLINGS) * UNIT, MIB);
}

/* Once the workers are no longer young, their leases decide. */
static void the_sum_holds_while_the_family_runs(void **state)
{
    (void)state;
    struct run run =
        run_begin(PLAN(SIDECAR, "lasting_family", .flag = "--interval", .value = "500ms"));
    child_await_text(run.program.out_path, "ready");
    size_t count = profiles_count(run.rig.output, "resident") + 4 * (SIBLINGS + 1);
    for (int rounds = 0;; rig_nap(&rounds, "the shares to add up")) {
        if (profiles_count(run.rig.output, "resident") < count)
            continue;
        run.profiles = profiles_load(run.rig.output, "resident");
        if (run.profiles->process_count == SIBLINGS + 1 &&
            llabs(share_under(&run, "heap_before_fork") - 2 * UNIT) < MIB &&
            share_under(&run, "map_common") == 2 * UNIT)
            break;
        count++;
    }
    assert_shared_pages_count_once(&run);
    run_end(&run);
}

static void an_agent_short_of_descriptors_opens_the_files_each_time(void **state)
{
    (void)state;
    struct run run = RUN(LAUNCHER, "family", "few-files");
    assert_shared_pages_count_once(&run);
    assert_int_equal(scratch_count(run.log, "no snapshot before an out-of-memory kill"), 1);
}

#define CASE(test, name, ...)                        \
    {                                                \
#test name, test, NULL, NULL, &(struct plan) \
        {                                            \
            .scenario = "family", __VA_ARGS__        \
        }                                            \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(shared_pages_count_once, "_inside", .home = INSIDE),
        CASE(shared_pages_count_once, "_under_the_launcher", .home = LAUNCHER),
        CASE(shared_pages_count_once, "_in_a_pod", .home = POD),
        CASE(shared_pages_count_once, "_without_the_scan", .home = LAUNCHER, .kernel = "no-scan"),
        cmocka_unit_test(the_server_gets_each_page_once),
        cmocka_unit_test(the_sum_holds_while_the_family_runs),
        cmocka_unit_test(an_agent_short_of_descriptors_opens_the_files_each_time),
        cmocka_unit_test(a_lone_process_pushes_its_rss),
        cmocka_unit_test(workers_that_drop_privileges_keep_their_pages),
        cmocka_unit_test(such_workers_with_agents_inside_say_that_they_are_coarse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
