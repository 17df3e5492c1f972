#include <arpa/inet.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/output/decoded.h"
#include "tests/standin/standin.h"
#include "tests/traces/homes.h"

#define EVERY_BLOCK "SMOLDER_SAMPLE_BYTES=1"

static const char *const program = ALLOCATING;

static struct destination to(const char *value)
{
    return (struct destination){"SMOLDER_MEMTRACE", "--memtrace", value};
}

static const char *new_path(void)
{
    return scratch_text("%s/heap.ctf", scratch_folder());
}

static void assert_blocks(const char *path, const char *function, size_t size, size_t count,
                          size_t live)
{
    struct decoded *trace = decoded_read(path);
    struct decoded_totals totals = decoded_totals(trace, function);
    require(totals.allocations == count && totals.live_allocations == live &&
                totals.bytes == (double)(size * count),
            "%s in %s: %zu blocks, %zu live, %.0f bytes", function, path, totals.allocations,
            totals.live_allocations, totals.bytes);
    decoded_destroy(trace);
}

static int listen_on_loopback(const char **url)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(listener, 8), 0);
    *url = scratch_text("tcp://localhost:%d", ntohs(address.sin_port));
    return listener;
}

/* For a trace that is small enough to wait in the kernel. */
static const char *receive(int listener)
{
    static char bytes[1 << 20];
    const char *path = new_path();
    fcntl(listener, F_SETFL, O_NONBLOCK);
    int connection = accept(listener, NULL, NULL);
    ssize_t size = recv(connection, bytes, sizeof bytes, MSG_WAITALL);
    require(size > 0, "nothing was sent");
    scratch_write(path, bytes, (size_t)size);
    close(connection);
    close(listener);
    return path;
}

static void each_process_gets_a_whole_trace_of_its_own(void **state)
{
    (void)state;
    for (enum home home = 0; home < HOMES; home++) {
        const char *path = new_path();
        struct stay stay = stay_begin(home, to(path), STRINGS(program, "family"),
                                      STRINGS(EVERY_BLOCK, "SMOLDER_MEMTRACE_CONTEXT=a note"));
        stay_end(&stay, 0);
        assert_lacks(stay.log, "trace has stopped");
        assert_blocks(path, "kept_blocks", 1000, 100, 100);
        assert_blocks(path, "brief_blocks", 200, 500, 0);
        assert_blocks(path, "pool_blocks", 64, 10, 0);
        assert_blocks(path, "child_blocks", 304, 0, 0);
        const char *childs = numbered(path, stay_number(&stay, "child "));
        assert_blocks(childs, "child_blocks", 304, 7, 7);
        assert_blocks(childs, "kept_blocks", 1000, 0, 0);

        struct decoded *trace = decoded_read(path);
        assert_int_equal(trace->pid, stay_number(&stay, "pid "));
        assert_string_equal(trace->executable, program);
        assert_string_equal(trace->context, "a note");
        assert_contains(decoded_dump(trace), "kept_blocks@");
        assert_contains(decoded_dump(trace), "allocating.c:");
        decoded_destroy(trace);
    }
}

static void a_launched_program_may_name_its_own_file(void **state)
{
    (void)state;
    const char *path = new_path(), *unused = new_path();
    struct stay stay =
        stay_begin(LAUNCHER, to(unused),
                   STRINGS("env", scratch_text("SMOLDER_MEMTRACE=%s", path), program, "idle"),
                   STRINGS(EVERY_BLOCK));
    stay_end(&stay, 0);
    assert_blocks(path, "kept_blocks", 1000, 100, 100);
}

static void reused_sites_keep_their_own_stacks(void **state)
{
    (void)state;
    const char *path = new_path();
    struct stay stay =
        stay_begin(INSIDE, to(path), STRINGS(program, "reuse"), STRINGS(EVERY_BLOCK));
    stay_end(&stay, 0);
    assert_blocks(path, "brief_blocks", 200, 6, 0);
    assert_blocks(path, "child_blocks", 304, 6, 0);
}

static void totals_hold_while_the_rate_cap_widens_the_interval(void **state)
{
    (void)state;
    const char *path = new_path();
    struct stay stay =
        stay_begin(INSIDE, to(path), STRINGS(program, "capped"),
                   STRINGS("SMOLDER_SAMPLE_BYTES=4KiB", "SMOLDER_MAX_SAMPLES_PER_SECOND=2000"));
    stay_end(&stay, 0);
    struct decoded *trace = decoded_read(path);
    double truth = 200 * 4e6, variance = 0;
    for (size_t i = 0; i < trace->allocation_count; i++)
        variance += pow(8.0 * (double)trace->allocations[i].samples, 2);
    struct decoded_totals totals = decoded_totals(trace, "brief_blocks");
    assert_true(totals.allocations < truth / 4096 / 2);
    require(fabs(totals.bytes - truth) < 6 * sqrt(variance), "%.0f bytes", totals.bytes);
    decoded_destroy(trace);
}

static void a_setting_streams_to_a_host(void **state)
{
    (void)state;
    for (enum home home = 0; home < HOMES; home++) {
        const char *url;
        int listener = listen_on_loopback(&url);
        struct stay stay =
            stay_begin(home, to(url), STRINGS(program, "idle"), STRINGS(EVERY_BLOCK));
        stay_end(&stay, 0);
        assert_blocks(receive(listener), "late_blocks", 4000, 100, 100);
    }
}

static void a_sidecar_gets_the_connection_only_after_the_look_up(void **state)
{
    (void)state;
    const char *url;
    int listener = listen_on_loopback(&url);
    struct stay stay =
        stay_begin(SIDECAR, to(url), STRINGS(program, "idle"),
                   STRINGS(EVERY_BLOCK, "LD_PRELOAD=" TEST_LIBRARY("traces_greedy_resolver")));
    stay_end(&stay, 0);
    assert_blocks(receive(listener), "late_blocks", 4000, 100, 100);
}

static void the_api_traces_to_a_path_a_descriptor_and_a_host(void **state)
{
    (void)state;
    for (enum home home = 0; home <= SIDECAR; home++) {
        const char *url;
        int listener = listen_on_loopback(&url);
        struct stay stay = stay_begin(home, to(NULL), STRINGS(program, "api", url), NULL);
        stay_end(&stay, 0);
        assert_lacks(stay.log, "trace has stopped");
        assert_blocks(stay_file(&stay, "path.ctf"), "kept_blocks", 1000, 10, 10);
        assert_blocks(stay_file(&stay, "child.ctf"), "child_blocks", 304, 7, 7);
        assert_blocks(stay_file(&stay, "descriptor.ctf"), "kept_blocks", 1000, 20, 20);
        assert_blocks(receive(listener), "kept_blocks", 1000, 30, 30);
        struct decoded *trace = decoded_read(stay_file(&stay, "path.ctf"));
        assert_string_equal(trace->context, "from the API");
        decoded_destroy(trace);
        assert_true(home == INSIDE || stay_number(&stay, "threads ") == 1);
    }
}

static void the_callback_hears_once_of_a_reader_that_left(void **state)
{
    (void)state;
    for (enum home home = 0; home <= SIDECAR; home++) {
        struct stay stay = stay_begin(home, to(NULL), STRINGS(program, "broken-pipe"), NULL);
        stay_end(&stay, 0);
        assert_int_equal(scratch_count(stay.program.out, "told, on the main thread: descriptor "),
                         1);
        assert_contains(stay.program.out, "the reader went away");
        assert_lacks(stay.log, "went away");
    }
}

static void a_failure_is_said_once_and_profiles_go_on(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"/dev/full", "No space left"},
                                           {"/no/such/folder/heap.ctf", "No such file"}};
    for (enum home home = 0; home < HOMES; home++) {
        const char *const *bad = cases[home % 2], *output = scratch_folder();
        struct stay stay = stay_begin(
            home, to(bad[0]), STRINGS(program, "idle"),
            STRINGS(EVERY_BLOCK, home ? NULL : scratch_text("SMOLDER_OUTPUT=%s", output)));
        stay_end(&stay, 0);
        assert_int_equal(scratch_count(stay.log, "the allocation trace has stopped"), 1);
        assert_contains(stay.log, bad[1]);
        const char *command = SMOLDER_COMMAND;
        assert_contains(
            child_run(STRINGS(command, "report", home ? stay.rig.output : output), NULL).out,
            "late_blocks");
    }
}

static void a_reader_that_reads_nothing_holds_up_nobody(void **state)
{
    (void)state;
    const char *fifo = new_path();
    assert_int_equal(mkfifo(fifo, 0666), 0);
    int reader = open(fifo, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stay stay =
        stay_begin(SIDECAR, to(fifo), STRINGS(program, "flood"), STRINGS(EVERY_BLOCK));
    child_nudge(&stay.program);
    child_await_text(stay.program.out_path, "flooded");
    struct child other = child_run(STRINGS(program, "reuse"),
                                   STRINGS(scratch_text("SMOLDER_SIDECAR=%s", stay.rig.socket)));
    assert_int_equal(other.status, 0);
    close(reader);
    stay_end(&stay, 0);
    assert_int_equal(scratch_count(stay.log, "the reader went away"), 1);
}

static void a_resolver_that_hangs_holds_up_no_profile(void **state)
{
    (void)state;
    struct stay stay =
        stay_begin(LAUNCHER, to("tcp://localhost:9"), STRINGS(program, "reuse"),
                   STRINGS(EVERY_BLOCK, "LD_PRELOAD=" TEST_LIBRARY("traces_hung_resolver"),
                           "SMOLDER_EXIT_TIMEOUT=200ms"));
    stay_end(&stay, 0);
    assert_int_equal(scratch_count(stay.log, "there was no connection in time"), 1);
    assert_contains(stay.log, "brief_blocks");
}

static void events_that_find_the_ring_full_are_counted(void **state)
{
    (void)state;
    const char *path = new_path();
    struct stay stay =
        stay_begin(SIDECAR, to(path), STRINGS(program, "flood"), STRINGS(EVERY_BLOCK));
    rig_await_connection(&stay.rig, stay.program.pid);
    kill(stay.rig.sidecar.pid, SIGSTOP);
    assert_int_equal(waitpid(stay.rig.sidecar.pid, NULL, WUNTRACED), stay.rig.sidecar.pid);
    child_nudge(&stay.program);
    child_await_text(stay.program.out_path, "flooded");
    kill(stay.rig.sidecar.pid, SIGCONT);
    stay_end(&stay, 0);
    struct decoded *trace = decoded_read(path);
    struct decoded_totals totals = decoded_totals(trace, "brief_blocks");
    assert_int_equal(totals.live_allocations, 0);
    assert_contains(stay.log, scratch_text("%zu events are missing from the allocation trace",
                                           100000 - totals.allocations));
    decoded_destroy(trace);
}

static void a_burst_before_the_sidecar_answers_is_kept_or_counted(void **state)
{
    (void)state;
    const char *path = new_path();
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--memtrace", path));
    kill(rig.sidecar.pid, SIGSTOP);
    assert_int_equal(waitpid(rig.sidecar.pid, NULL, WUNTRACED), rig.sidecar.pid);
    struct child child =
        child_run(STRINGS(program, "flood"),
                  STRINGS(EVERY_BLOCK, scratch_text("SMOLDER_SIDECAR=%s", rig.socket)));
    assert_int_equal(child.status, 0);
    kill(rig.sidecar.pid, SIGCONT);
    rig_stop(&rig);
    struct decoded *trace = decoded_read(path);
    size_t kept = decoded_totals(trace, "brief_blocks").allocations;
    assert_true(kept > 20000);
    assert_contains(rig.sidecar.err, scratch_text("%zu events are missing", 100000 - kept));
    decoded_destroy(trace);
}

static void a_trace_and_uploads_agree(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    const char *path = new_path();
    struct stay stay =
        stay_begin(INSIDE, to(path), STRINGS(program, "idle"),
                   STRINGS(EVERY_BLOCK, standin_setting(server), "SMOLDER_EXIT_TIMEOUT=30s"));
    stay_end(&stay, 0);
    assert_blocks(path, "late_blocks", 4000, 100, 100);
    assert_int_equal(
        standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE, .function = "late_blocks")), 400000);
    standin_stop(server);
}

static void a_restarted_sidecar_gets_a_new_file(void **state)
{
    (void)state;
    const char *path = new_path();
    struct stay stay =
        stay_begin(SIDECAR, to(path), STRINGS(program, "idle"), STRINGS(EVERY_BLOCK));
    child_await_text(stay.program.out_path, "ready");
    rig_stop(&stay.rig);
    rig_start(&stay.rig, NULL);
    stay_end(&stay, 0);
    assert_blocks(path, "kept_blocks", 1000, 100, 100);
    assert_blocks(numbered(path, stay.program.pid), "kept_blocks", 1000, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_process_gets_a_whole_trace_of_its_own),
        cmocka_unit_test(a_launched_program_may_name_its_own_file),
        cmocka_unit_test(reused_sites_keep_their_own_stacks),
        cmocka_unit_test(totals_hold_while_the_rate_cap_widens_the_interval),
        cmocka_unit_test(a_setting_streams_to_a_host),
        cmocka_unit_test(a_sidecar_gets_the_connection_only_after_the_look_up),
        cmocka_unit_test(the_api_traces_to_a_path_a_descriptor_and_a_host),
        cmocka_unit_test(the_callback_hears_once_of_a_reader_that_left),
        cmocka_unit_test(a_failure_is_said_once_and_profiles_go_on),
        cmocka_unit_test(a_reader_that_reads_nothing_holds_up_nobody),
        cmocka_unit_test(a_resolver_that_hangs_holds_up_no_profile),
        cmocka_unit_test(events_that_find_the_ring_full_are_counted),
        cmocka_unit_test(a_burst_before_the_sidecar_answers_is_kept_or_counted),
        cmocka_unit_test(a_trace_and_uploads_agree),
        cmocka_unit_test(a_restarted_sidecar_gets_a_new_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
