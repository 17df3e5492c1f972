/* The sidecar's command line, limits and port. */
#include <signal.h>
#include <unistd.h>

#include "tests/sidecar/rig.h"
#include "tests/standin/standin.h"

static const char smolder[] = SMOLDER_COMMAND;

static void assert_refused(const char *const *argv, int status, const char *message)
{
    struct child child = child_run(argv, NULL);
    assert_contains(child.err, message);
    assert_int_equal(child.status, status);
}

static void it_needs_a_socket_and_a_destination(void **state)
{
    (void)state;
    assert_refused(STRINGS(smolder, "sidecar", "--output", "o"), 2, "needs a socket");
    assert_refused(STRINGS(smolder, "sidecar", "--socket", "s"), 2, "nowhere to go");
    assert_refused(STRINGS(smolder, "sidecar", "--socket", "missing/s", "--output", "o"), 1,
                   "missing/s: No such file");
}

static void it_takes_neither_a_file_nor_a_live_socket_nor_a_port_in_use(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    scratch_write(rig.socket, "mine", 4);
    const char *const *again = STRINGS(smolder, "sidecar", "--socket", rig.socket, "--output", "o");
    assert_refused(again, 1, "is no socket");
    assert_string_equal(scratch_read(rig.socket, NULL), "mine");
    unlink(rig.socket);

    const char *address = scratch_text("127.0.0.1:%d", rig_free_port());
    rig_start(&rig, STRINGS("--metrics", address));
    assert_refused(again, 1, "another process listens");
    assert_int_equal(access(rig.socket, F_OK), 0);
    assert_refused(
        STRINGS(smolder, "sidecar", "--socket", "s", "--output", "o", "--metrics", address), 1,
        "Address already in use");
    rig_stop(&rig);
    assert_lacks(rig.sidecar.err, "dropped");
}

static void await_metric(int port, const char *line)
{
    for (int rounds = 0; !strstr(rig_request(port, "GET /metrics"), scratch_text("\n%s\n", line));)
        rig_nap(&rounds, line);
}

static void metrics_follow_clients_and_uploads(void **state)
{
    (void)state;
    int port = rig_free_port();
    struct standin *server = standin_start(NULL);
    standin_inject(server, TROUBLE(.mute = true));
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--metrics", scratch_text("127.0.0.1:%d", port), "--server",
                            standin_url(server), "--interval", "30m", "--max-clients", "1",
                            "--upload-timeout", "5m"));
    /* A request that never ends holds up neither the agent nor other requests. */
    int idler = rig_connect(port);
    assert_int_equal(write(idler, "GET /", 5), 5);
    assert_contains(rig_request(port, "GET /healthz"), " 200 ");
    assert_contains(rig_request(port, "GET /"), " 404 ");
    assert_contains(rig_request(port, "POST /metrics"), " 405 ");

    struct child service = rig_service(&rig, "exit", "SMOLDER_PROFILES=memory");
    await_metric(port, "smolder_clients 1");
    struct child surplus = rig_service(&rig, "exit", NULL);
    await_metric(port, "smolder_clients_refused_total 1");
    child_wait(&surplus);
    child_wait(&service);
    await_metric(port, "smolder_clients 0");
    await_metric(port, "smolder_queue_profiles 1");
    standin_inject(server, NULL);
    await_metric(port, "smolder_uploads_total{result=\"sent\"} 1");
    await_metric(port, "smolder_queue_bytes 0");

    struct profiles *heap = profiles_load(rig.output, "memory");
    await_metric(port, scratch_text("smolder_samples_total{kind=\"heap\"} %ld",
                                    (long)profiles_total(heap, "alloc_objects")));
    profiles_destroy(heap);
    rig_stop(&rig);
    assert_contains(rig.sidecar.err, "raise SMOLDER_MAX_CLIENTS");
    close(idler);
    standin_stop(server);
}

static void losing_the_last_profiles_is_a_failure(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    standin_pause(server);
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--server", standin_url(server), "--exit-timeout", "100ms"));
    struct child service = rig_service(&rig, "exit", NULL);
    child_wait(&service);
    kill(rig.sidecar.pid, SIGTERM);
    child_wait(&rig.sidecar);
    assert_int_equal(rig.sidecar.status, 1);
    standin_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_needs_a_socket_and_a_destination),
        cmocka_unit_test(it_takes_neither_a_file_nor_a_live_socket_nor_a_port_in_use),
        cmocka_unit_test(metrics_follow_clients_and_uploads),
        cmocka_unit_test(losing_the_last_profiles_is_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
