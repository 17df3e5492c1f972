/* From a preloaded program to the stand-in server. */
#include "tests/heap/runs.h"
#include "tests/standin/standin.h"

#define MIB (INT64_C(1) << 20)
#define MS INT64_C(1000000)

static bool spike_is_gone(struct standin *server, void *unused)
{
    (void)unused;
    return standin_latest(server, QUERY(.type = TYPE_INUSE_SPACE, .function = "spike")).total == 0;
}

static int64_t latest(struct standin *server, const char *type, const char *function)
{
    return standin_latest(server, QUERY(.type = type, .function = function)).total;
}

static void assert_stages_arrived(struct standin *server)
{
    assert_int_equal(standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE, .function = "resident")),
                     30 * MIB);
    assert_int_equal(standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE, .function = "spike")),
                     50 * MIB);
    assert_int_equal(
        standin_total(server, QUERY(.type = TYPE_ALLOC_OBJECTS, .function = "after_the_spike")), 1);
    assert_int_equal(latest(server, TYPE_INUSE_SPACE, "resident"), 30 * MIB);
    assert_int_equal(latest(server, TYPE_INUSE_OBJECTS, "after_the_spike"), 1);
}

static void each_interval_arrives_and_the_last_at_exit(void **state)
{
    (void)state;
    struct standin *server = standin_start(&(struct standin_options){
        .tls = true, .user = "me", .password = "secret", .tenant = "team", .prefix = "/profiles"});
    struct child child = child_start(
        STRINGS(SHAPES, "stages"),
        STRINGS(PRELOAD, EVERY_BLOCK, standin_setting(server), "PYROSCOPE_UPLOAD_INTERVAL=200ms",
                scratch_text("SMOLDER_CA_FILE=%s", standin_ca_file(server)),
                "PYROSCOPE_BASIC_AUTH_USER=me", "PYROSCOPE_BASIC_AUTH_PASSWORD=secret",
                "PYROSCOPE_TENANT_ID=team", "PYROSCOPE_LABELS=zone=a", "SMOLDER_EXIT_TIMEOUT=30s"));
    standin_await_total(server, QUERY(.type = TYPE_INUSE_SPACE, .function = "spike"), 100 * MIB);
    child_nudge(&child);
    standin_await(server, spike_is_gone, NULL);
    child_wait(&child);
    assert_string_equal(child.err, "");
    assert_stages_arrived(server);
    assert_int_equal(
        standin_push_count(server, QUERY(.type = "memory:peak_space:bytes:space:bytes")), 0);

    /* The server adds up snapshots that are close in time. */
    const struct standin_query *live = QUERY(.type = TYPE_INUSE_SPACE, .service = "heap_shapes");
    for (size_t i = 1; i < standin_push_count(server, live); i++) {
        struct standin_push push = standin_push(server, live, i);
        assert_contains(push.labels, "zone=a");
        assert_true(llabs(push.time_ns - standin_push(server, live, i - 1).time_ns) >= 100 * MS);
    }
    standin_stop(server);
}

static void an_outage_changes_no_total(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    standin_pause(server);
    struct child child =
        child_start(STRINGS(SHAPES, "stages"),
                    STRINGS(PRELOAD, EVERY_BLOCK, standin_setting(server),
                            "PYROSCOPE_UPLOAD_INTERVAL=100ms", "SMOLDER_EXIT_TIMEOUT=30s"));
    child_await_text(child.err_path, "smolder: ");
    standin_resume(server);
    child_wait(&child);
    assert_stages_arrived(server);
    standin_stop(server);
}

static void peak_and_old_are_pushed_on_request(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    run_quietly(STRINGS(SHAPES, "spike"),
                STRINGS(PRELOAD, EVERY_BLOCK, standin_setting(server), "SMOLDER_PROFILES=peak,old",
                        "SMOLDER_EXIT_TIMEOUT=30s"));
    assert_int_equal(latest(server, "memory:peak_space:bytes:space:bytes", "spike"), 100 * MIB);
    assert_int_equal(
        standin_push_count(server, QUERY(.type = "memory:old_space:bytes:space:bytes")), 1);
    standin_stop(server);
}

static void a_profile_over_the_limits_is_folded_and_keeps_its_totals(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    struct child child = child_run(
        STRINGS(SHAPES, "stacks", "40000"),
        STRINGS(PRELOAD, EVERY_BLOCK, standin_setting(server), "SMOLDER_EXIT_TIMEOUT=30s"));
    assert_contains(child.err, "folded into their callers");
    assert_int_equal(
        standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE, .function = "many_stacks")),
        40000 * 100);
    standin_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_interval_arrives_and_the_last_at_exit),
        cmocka_unit_test(an_outage_changes_no_total),
        cmocka_unit_test(peak_and_old_are_pushed_on_request),
        cmocka_unit_test(a_profile_over_the_limits_is_folded_and_keeps_its_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
