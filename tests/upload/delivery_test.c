/* What arrives at a healthy server, and by which way. */
#include "tests/upload/rig.h"

static void profiles_arrive_over_one_kept_alive_connection(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    for (uint64_t i = 1; i <= 5; i++) {
        rig_push_labelled(rig, "demo", 100, &(struct upload_label){"env", "prod"}, 1);
        RIG_AWAIT(rig, .sent = i);
    }
    struct upload_stats stats = rig_finish(rig);
    assert_int_equal(stats.failed_attempts + stats.dropped + stats.queued_bytes, 0);
    assert_true(stats.sent_bytes > 0);
    assert_int_equal(rig_total(rig), 500);
    assert_string_equal(standin_push(rig->server, NULL, 0).labels,
                        "__delta__=false,__name__=memory,env=prod,service_name=demo,");
    assert_int_equal(standin_traffic(rig->server).connections, 1);
    assert_string_equal(rig_log(), "");
    rig_stop(rig);
}

static void eight_requests_run_at_once_and_finishing_sends_the_rest(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    standin_inject(rig->server, TROUBLE(.mute = true));
    for (int i = 0; i < 500; i++)
        rig_push(rig, "demo", 1);
    standin_await_requests(rig->server, 8);
    standin_inject(rig->server, NULL);
    assert_int_equal(rig_finish(rig).sent, 500);
    assert_int_equal(rig_total(rig), 500);
    assert_int_equal(standin_traffic(rig->server).most_held, 8);
    assert_int_equal(standin_traffic(rig->server).connections, 8);
    rig_stop(rig);
}

static void https_carries_credentials_tenant_headers_and_prefix(void **state)
{
    (void)state;
    /* Three lengths, for each kind of base64 padding. */
    for (const char *const *password = STRINGS("pé:s", "pé:ss", "pé:ss?"); *password; password++) {
        struct rig *rig = rig_prepare(&(struct standin_options){
            .tls = true, .user = "42", .password = *password, .tenant = "team", .prefix = "/p/q"});
        rig_set(rig, server, "https://" STANDIN_NAME ":%u/p/q", standin_port(rig->server));
        rig_set(rig, ca_file, "%s", standin_ca_file(rig->server));
        rig_set(rig, basic_auth_user, "42");
        rig_set(rig, basic_auth_password, "%s", *password);
        rig_set(rig, auth_token, "yields-to-basic");
        rig_set(rig, tenant_id, "team");
        rig_set(rig, headers[0], "X-Extra: one two");
        rig->settings.header_count = 1;
        rig_launch(rig);
        rig_push(rig, "demo", 7);
        rig_finish(rig);
        assert_string_equal(rig_log(), "");
        assert_int_equal(rig_total(rig), 7);
        assert_contains(standin_last_request(rig->server), "X-Extra: one two\n");
        assert_lacks(standin_last_request(rig->server), "Bearer");
        rig_stop(rig);
    }
}

static void a_token_is_sent_as_a_bearer(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(&(struct standin_options){.token = "glc_token"});
    rig_set(rig, auth_token, "glc_token");
    rig_launch(rig);
    rig_push(rig, "demo", 7);
    assert_int_equal(rig_finish(rig).sent, 1);
    rig_stop(rig);
}

static void a_line_break_in_a_header_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, auth_token, "hunter2\r\nX-Other: 1");
    struct error error;
    assert_null(uploader_create(&rig->settings, NULL, &error));
    assert_contains(error.message, "line break");
    assert_lacks(error.message, "hunter2");
    rig_stop(rig);
}

static void the_proxy_of_the_settings_is_used(void **state)
{
    (void)state;
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, server, "http://far.test:4040");
    rig_set(rig, proxy, "me:p%%40ss@proxy.test:%u", standin_port(rig->server));
    setenv("no_proxy", "*", 1);
    rig_launch(rig);
    rig_push(rig, "demo", 7);
    assert_int_equal(rig_finish(rig).sent, 1);
    unsetenv("no_proxy");
    assert_contains(standin_last_request(rig->server), "http://far.test:4040/push.v1.");
    assert_contains(standin_last_request(rig->server), "Proxy-Authorization: Basic bWU6cEBzcw==");
    rig_stop(rig);
}

static void no_proxy_is_obeyed_and_the_environment_is_not(void **state)
{
    (void)state;
    struct standin *proxy = standin_start(NULL);
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, proxy, "%s", standin_url(proxy));
    rig_set(rig, no_proxy, "example.test, 127.0.0.0/8");
    setenv("http_proxy", standin_url(proxy), 1);
    rig_launch(rig);
    rig_push(rig, "demo", 7);
    rig_finish(rig);
    unsetenv("http_proxy");
    assert_int_equal(rig_total(rig), 7);
    assert_int_equal(standin_traffic(proxy).connections, 0);
    standin_stop(proxy);
    rig_stop(rig);
}

static void bad_labels_are_mended_or_left_out(void **state)
{
    (void)state;
    struct rig *rig = rig_start();
    const struct upload_label bad[] = {
        {"pod-é", "a\xff"}, {"1st", "x"},          {"a.b", "kept"},
        {"a_b", "clashes"}, {"__delta__", "true"}, {"service_name", "another"},
        {"", "nameless"},   {"empty", ""},
    };
    rig_push_labelled(rig, "caf\xe9", 1, bad, sizeof bad / sizeof *bad);
    RIG_AWAIT(rig, .sent = 1);
    assert_string_equal(standin_push(rig->server, NULL, 0).labels,
                        "_1st=x,__delta__=false,__name__=memory,a.b=kept,pod__=a\xef\xbf\xbd,"
                        "service_name=caf\xef\xbf\xbd,");

    struct upload_label many[40];
    for (int i = 0; i < 40; i++)
        many[i] =
            (struct upload_label){scratch_text("k%d%02000d", i, 0), scratch_text("%2047sé", "")};
    rig_push_labelled(rig, "", 1, many, 40);
    assert_int_equal(rig_finish(rig).sent, 2);
    assert_int_equal(scratch_count(standin_push(rig->server, NULL, 1).labels, "="), 30);
    assert_int_equal(scratch_count(rig_log(), "\n"), 1);
    assert_contains(rig_log(), "left out 4");
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_arrive_over_one_kept_alive_connection),
        cmocka_unit_test(eight_requests_run_at_once_and_finishing_sends_the_rest),
        cmocka_unit_test(https_carries_credentials_tenant_headers_and_prefix),
        cmocka_unit_test(a_token_is_sent_as_a_bearer),
        cmocka_unit_test(a_line_break_in_a_header_is_refused),
        cmocka_unit_test(the_proxy_of_the_settings_is_used),
        cmocka_unit_test(no_proxy_is_obeyed_and_the_environment_is_not),
        cmocka_unit_test(bad_labels_are_mended_or_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
