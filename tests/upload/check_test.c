/* `smolder check`, as a user runs it. */
#include <unistd.h>

#include "tests/standin/standin.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

static const char smolder[] = SMOLDER_COMMAND;

static const char *check(int status, const char *const *settings)
{
    struct child child = child_run(STRINGS(smolder, "check"), settings);
    const char *said = scratch_text("%s%s", child.out, child.err);
    require(child.status == status, "exit status %d:\n%s", child.status, said);
    assert_lacks(said, "hunter2");
    return said;
}

static void assert_explains(const char *const *settings, const char *cause, const char *advice)
{
    const char *failure = strstr(check(1, settings), "FAILED");
    require(failure, "no failure is shown");
    assert_contains(failure, cause);
    assert_contains(failure, advice);
}

static void a_working_server_passes_and_stores_nothing(void **state)
{
    (void)state;
    struct standin *server = standin_start(&(struct standin_options){.token = "hunter2"});
    const char *file = scratch_text("%s/settings", scratch_folder());
    const char *line = "PYROSCOPE_TENANT_ID=team\n";
    scratch_write(file, line, strlen(line));
    struct child child =
        child_run(STRINGS(smolder, "check", "--server", standin_url(server), "--config", file),
                  STRINGS("PYROSCOPE_AUTH_TOKEN=hunter2"));
    assert_int_equal(child.status, 0);
    assert_contains(child.out, scratch_text(" flag         %s\n", standin_url(server)));
    assert_contains(child.out, " file         team\n");
    assert_contains(child.out, " environment  ***\n");
    assert_contains(child.out, " default      15s\n");
    assert_contains(child.out, "accepted a push");
    assert_int_equal(standin_push_count(server, QUERY(.type = TYPE_ALLOC_SPACE)), 1);
    assert_int_equal(standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE)), 0);
    standin_stop(server);
}

static void each_mistake_on_the_way_to_a_working_setup_is_explained(void **state)
{
    (void)state;
    struct standin *server = standin_start(&(struct standin_options){
        .tls = true, .user = "me", .password = "hunter2", .tenant = "team", .prefix = "/p"});
    const char *address = standin_setting(server);
    const char *bare = scratch_text("%.*s", (int)strlen(address) - 2, address);
    const char *plain =
        scratch_text("PYROSCOPE_SERVER_ADDRESS=http://127.0.0.1:%u", standin_port(server));
    const char *ca = scratch_text("SMOLDER_CA_FILE=%s", standin_ca_file(server));
    const char *user = "PYROSCOPE_BASIC_AUTH_USER=me";
    const char *password = "PYROSCOPE_BASIC_AUTH_PASSWORD=hunter2";

    assert_explains(STRINGS(plain), "connection broke", "https://");
    assert_explains(STRINGS(bare), "TLS certificate", "SMOLDER_CA_FILE");
    assert_explains(STRINGS(bare, ca), "HTTP 401", "No credentials were sent");
    assert_explains(STRINGS(bare, ca, user, "PYROSCOPE_BASIC_AUTH_PASSWORD=hunter22"), "HTTP 401",
                    "Check the credentials");
    assert_explains(STRINGS(bare, ca, user, password), "HTTP 404", "path prefix");
    assert_explains(STRINGS(address, ca, user, password), "no org id", "set PYROSCOPE_TENANT_ID");
    check(0, STRINGS(address, ca, user, password, "PYROSCOPE_TENANT_ID=team"));
    standin_pause(server);
    assert_explains(STRINGS(address), "Connection refused", "is running");
    standin_stop(server);
}

static void a_failing_proxy_is_named_without_its_password(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL), *proxy = standin_start(NULL);
    standin_pause(proxy);
    assert_explains(
        STRINGS(standin_setting(server),
                scratch_text("http_proxy=http://me:hunter2@127.0.0.1:%u", standin_port(proxy))),
        scratch_text("the proxy %s", standin_url(proxy)), "no_proxy");
    standin_stop(proxy);
    standin_stop(server);
}

static void the_output_folder_is_tried_and_left_as_it_was(void **state)
{
    (void)state;
    const char *folder = scratch_folder(), *file = scratch_text("%s/file", scratch_folder());
    assert_contains(check(0, STRINGS(scratch_text("SMOLDER_OUTPUT=%s", folder))), "can be written");
    assert_contains(check(0, STRINGS(scratch_text("SMOLDER_OUTPUT=%s/a/b", folder))),
                    "will be made");
    assert_int_equal(rmdir(folder), 0);
    scratch_write(file, "", 0);
    assert_explains(STRINGS(scratch_text("SMOLDER_OUTPUT=%s/a", file)), "Not a directory",
                    "SMOLDER_OUTPUT");
}

static void no_destination_fails_and_a_bad_setting_is_misuse(void **state)
{
    (void)state;
    assert_explains(NULL, "nowhere to go", "--server");
    assert_explains(
        STRINGS("SMOLDER_ENABLED=false", scratch_text("SMOLDER_OUTPUT=%s", scratch_folder())),
        "profiling is off", "SMOLDER_ENABLED");
    assert_contains(check(2, STRINGS("PYROSCOPE_UPLOAD_INTERVAL=15")), "PYROSCOPE_UPLOAD_INTERVAL");
    struct child help = child_run(STRINGS(smolder, "check", "--help"), NULL);
    assert_int_equal(help.status, 0);
    assert_contains(help.out, "smolder check --server");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_working_server_passes_and_stores_nothing),
        cmocka_unit_test(each_mistake_on_the_way_to_a_working_setup_is_explained),
        cmocka_unit_test(a_failing_proxy_is_named_without_its_password),
        cmocka_unit_test(the_output_folder_is_tried_and_left_as_it_was),
        cmocka_unit_test(no_destination_fails_and_a_bad_setting_is_misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
