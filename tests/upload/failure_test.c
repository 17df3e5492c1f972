/* Outages and refusals: what survives them, and what the log says. */
#include "tests/upload/rig.h"
#include "upload/queue.h"

enum { PROFILES = 30 };

/* Pushes through trouble, or a pause if that is NULL. Returns the log. */
static const char *survive(const struct standin_trouble *trouble)
{
    struct rig *rig = rig_start();
    int64_t first_ns = rig->time_ns;
    if (trouble)
        standin_inject(rig->server, trouble);
    else
        standin_pause(rig->server);
    for (int i = 1; i <= PROFILES; i++)
        rig_push(rig, "demo", i);
    RIG_AWAIT(rig, .failed_attempts = 12);
    assert_int_equal(rig_total(rig), 0);
    standin_inject(rig->server, NULL);
    if (!trouble)
        standin_resume(rig->server);
    RIG_AWAIT(rig, .sent = PROFILES);
    rig_finish(rig);

    assert_int_equal(rig_total(rig), PROFILES * (PROFILES + 1) / 2);
    for (size_t i = 0; i < PROFILES; i++) {
        struct standin_push push = standin_push(rig->server, QUERY(.type = TYPE_ALLOC_SPACE), i);
        assert_int_equal(push.time_ns, first_ns + (push.total - 1) * 10 * NS_PER_MS);
    }
    rig_stop(rig);
    return rig_log();
}

static void assert_one_failure_and_one_recovery(const char *log, const char *cause)
{
    require(scratch_count(log, "cannot upload") == 1 && scratch_count(log, "work again") == 1,
            "not one failure and one recovery:\n%s", log);
    assert_contains(log, cause);
}

static void an_outage_changes_neither_totals_nor_times(void **state)
{
    (void)state;
    assert_one_failure_and_one_recovery(survive(NULL), "Connection refused");
    assert_one_failure_and_one_recovery(survive(TROUBLE(.reset = true)), "reset by peer");
    for (const int *status = (const int[]){408, 429, 500, 502, 503, 504, 0}; *status; status++) {
        const char *log = survive(TROUBLE(.status = *status, .body = "{\"message\":\"busy\"}"));
        assert_one_failure_and_one_recovery(log, scratch_text("HTTP %d \"busy\"", *status));
        assert_int_equal(scratch_count(log, "\n"), 2);
    }
}

static void a_mute_server_times_out(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig->settings.upload_timeout_ns = 20 * NS_PER_MS;
    rig_launch(rig);
    standin_inject(rig->server, TROUBLE(.mute = true));
    rig_push(rig, "demo", 5);
    RIG_AWAIT(rig, .failed_attempts = 3);
    assert_int_equal(rig_finish(rig).dropped, 1);
    assert_int_equal(scratch_count(rig_log(), "no answer in time"), 1);
    assert_contains(rig_log(), "SMOLDER_UPLOAD_TIMEOUT");
    rig_stop(rig);
}

static void a_slow_answer_is_waited_for(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    standin_inject(rig->server, TROUBLE(.delay_ms = 200));
    rig_push(rig, "demo", 5);
    assert_int_equal(rig_finish(rig).sent, 1);
    assert_int_equal(standin_traffic(rig->server).requests, 1);
    rig_stop(rig);
}

static void refusals_are_explained_once_and_not_retried(void **state)
{
    (void)state;
    struct standin *elsewhere = standin_start(NULL);
    const char *target = scratch_text("%s/login?code=1234", standin_url(elsewhere));
    const struct {
        struct standin_trouble trouble;
        const char *cause, *advice;
    } cases[] = {
        {{.status = 400, .body = "bad\x1b[2J\nlabel"}, "400 \"bad\\x1b[2J label\"", "-validation"},
        {{.status = 401}, "HTTP 401.", "No credentials were sent"},
        {{.status = 401, .body = "no org id"}, "no org id", "set PYROSCOPE_TENANT_ID"},
        {{.status = 403, .body = scratch_text("%099999d", 0)}, "000...\"", "PYROSCOPE_AUTH_TOKEN"},
        {{.status = 404}, "HTTP 404", "base URL"},
        {{.status = 413}, "HTTP 413", "limit on request bodies"},
        {{.status = 307, .header = "Location", .value = target}, "/login\"", "final URL"},
        {{.status = 200,
          .body = "<title>Log in</title>",
          .header = "Content-Type",
          .value = "text/html"},
         "web page (\"Log in\")",
         "base URL"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rig *rig = rig_start();
        standin_inject(rig->server, &cases[i].trouble);
        for (int k = 0; k < 10; k++)
            rig_push(rig, "demo", 1);
        RIG_AWAIT(rig, .rejected = 10);
        standin_inject(rig->server, NULL);
        rig_push(rig, "demo", 1);
        rig_finish(rig);
        assert_int_equal(standin_traffic(rig->server).requests, 11);
        assert_one_failure_and_one_recovery(rig_log(), cases[i].cause);
        assert_contains(rig_log(), cases[i].advice);
        assert_contains(rig_log(), "10 of 11 profiles did not reach");
        rig_stop(rig);
    }
    assert_int_equal(standin_traffic(elsewhere).connections, 0);
    standin_stop(elsewhere);
}

static void bad_certificates_get_no_request(void **state)
{
    (void)state;
    const struct {
        const char *host;
        bool trusted, expired;
        const char *cause;
    } cases[] = {
        {STANDIN_NAME, false, false, "certificate"},
        {"another.test", true, false, "another.test'"},
        {STANDIN_NAME, true, true, "expired"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rig *rig =
            rig_prepare(&(struct standin_options){.tls = true, .expired = cases[i].expired});
        rig_set(rig, server, "https://%s:%u", cases[i].host, standin_port(rig->server));
        if (cases[i].trusted)
            rig_set(rig, ca_file, "%s", standin_ca_file(rig->server));
        rig_launch(rig);
        rig_push(rig, "demo", 1);
        RIG_AWAIT(rig, .failed_attempts = 2);
        assert_int_equal(rig_finish(rig).dropped, 1);
        assert_int_equal(standin_traffic(rig->server).requests, 0);
        assert_int_equal(scratch_count(rig_log(), "SMOLDER_CA_FILE"), 1);
        assert_contains(rig_log(), cases[i].cause);
        rig_stop(rig);
    }
}

static void echoed_secrets_stay_out_of_the_log(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, basic_auth_user, "me");
    rig_set(rig, basic_auth_password, "hunter2");
    rig_set(rig, auth_token, "glc_0123456789");
    rig_set(rig, headers[0], "X-Key: Scheme k3y");
    rig_set(rig, proxy, "http://you:swordfish@127.0.0.1:%u", standin_port(rig->server));
    rig->settings.header_count = 1;
    rig_launch(rig);
    standin_inject(
        rig->server,
        TROUBLE(.status = 401, .body = "got hunter2, bWU6aHVudGVyMg==, glc_0123, k3y, swordfish"));
    rig_push(rig, "demo", 1);
    rig_finish(rig);
    assert_contains(rig_log(), "\"got ***, ***, ***, ***, ***\"");
    rig_stop(rig);
}

static void retry_after_is_honoured(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    standin_inject(rig->server,
                   TROUBLE(.status = 429, .header = "Retry-After", .value = "1", .count = 1));
    int64_t start_ns = clock_monotonic();
    rig_push(rig, "demo", 1);
    assert_int_equal(rig_finish(rig).sent, 1);
    assert_true(clock_monotonic() - start_ns >= NS_PER_SECOND);
    rig_stop(rig);
}

static void a_profile_that_always_fails_blocks_no_other_and_floods_no_log(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    standin_inject(rig->server, TROUBLE(.status = 500, .service = "bad"));
    rig_push(rig, "bad", 1000000);
    uint64_t good = 0;
    while (uploader_stats(rig->uploader).rejected == 0) {
        rig_push(rig, "good", 1);
        RIG_AWAIT(rig, .sent = ++good);
        require(good < 50000, "the bad profile is never given up");
        rig_nap();
    }
    assert_true(rig_finish(rig).failed_attempts > QUEUE_MAX_STRIKES);
    assert_int_equal(rig_total(rig), good);
    assert_one_failure_and_one_recovery(rig_log(), "failed every time");
    rig_stop(rig);
}

static void a_full_queue_drops_the_oldest_and_says_so(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig->settings.queue_bytes = 8192;
    rig_launch(rig);
    standin_pause(rig->server);
    for (int i = 1; i <= 200; i++) {
        rig_push(rig, "demo", i);
        assert_true(uploader_stats(rig->uploader).queued_bytes <= 8192);
    }
    struct upload_stats before = uploader_stats(rig->uploader);
    assert_true(before.queued > 0 && before.dropped > 0);
    standin_resume(rig->server);
    RIG_AWAIT(rig, .sent = before.queued);
    assert_int_equal(rig_finish(rig).dropped + standin_push_count(rig->server, NULL), 200);
    assert_int_equal(standin_latest(rig->server, QUERY(.type = TYPE_ALLOC_SPACE)).total, 200);
    assert_int_equal(scratch_count(rig_log(), "SMOLDER_QUEUE_SIZE"), 1);
    rig_stop(rig);
}

static void a_profile_that_is_too_old_is_dropped_unsent(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    rig->time_ns = clock_unix() - 3600 * NS_PER_SECOND;
    rig_push(rig, "demo", 1);
    assert_int_equal(rig_finish(rig).dropped, 1);
    assert_int_equal(standin_traffic(rig->server).requests, 0);
    assert_contains(rig_log(), "too old");
    rig_stop(rig);
}

static void hurrying_and_finishing_skip_the_backoff(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig->tuning.first_backoff_ns = 3600 * NS_PER_SECOND;
    rig_launch(rig);
    standin_inject(rig->server, TROUBLE(.status = 503, .count = 2));
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .failed_attempts = 1);
    uploader_hurry(rig->uploader);
    RIG_AWAIT(rig, .failed_attempts = 2);
    assert_int_equal(rig_finish(rig).sent, 1);
    rig_stop(rig);
}

static void finishing_tries_an_unreachable_server_only_once(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig->tuning.first_backoff_ns = 200 * NS_PER_SECOND;
    rig_launch(rig);
    standin_pause(rig->server);
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .failed_attempts = 1);
    assert_int_equal(rig_finish(rig).failed_attempts, 2);
    assert_contains(rig_log(), "1 unsent at exit");
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outage_changes_neither_totals_nor_times),
        cmocka_unit_test(a_mute_server_times_out),
        cmocka_unit_test(a_slow_answer_is_waited_for),
        cmocka_unit_test(refusals_are_explained_once_and_not_retried),
        cmocka_unit_test(bad_certificates_get_no_request),
        cmocka_unit_test(echoed_secrets_stay_out_of_the_log),
        cmocka_unit_test(retry_after_is_honoured),
        cmocka_unit_test(a_profile_that_always_fails_blocks_no_other_and_floods_no_log),
        cmocka_unit_test(a_full_queue_drops_the_oldest_and_says_so),
        cmocka_unit_test(a_profile_that_is_too_old_is_dropped_unsent),
        cmocka_unit_test(hurrying_and_finishing_skip_the_backoff),
        cmocka_unit_test(finishing_tries_an_unreachable_server_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
