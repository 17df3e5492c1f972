/* Programs and their sidecar start, stop and die in any order. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/sidecar/rig.h"
#include "tests/standin/standin.h"

static void hold_more(const struct child *service, int count)
{
    child_nudge(service);
    child_await_text(service->out_path, scratch_text("held %d\n", count));
}

static void assert_last_heap(const struct rig *rig, pid_t pid, int later_blocks)
{
    struct profiles *heap = profiles_load(rig->output, "memory", .pid = (uint32_t)pid);
    assert_int_equal(profiles_flat(heap, "inuse_space", "hold_at_start"), START_BYTES);
    assert_int_equal(profiles_flat(heap, "inuse_space", "hold_later"), later_blocks * LATER_BYTES);
    assert_int_equal(profiles_flat(heap, "alloc_space", "hold_at_start"), START_BYTES);
    assert_int_equal(profiles_flat(heap, "alloc_space", "hold_later"), later_blocks * LATER_BYTES);
    assert_int_equal(heap->process_count, 1);
    assert_non_null(profiles_comment(heap, "final"));
    profiles_destroy(heap);
}

/* Each round of the service's loop takes a sample, and it sends its files before the next. */
static void finish(struct rig *rig, struct child *service, int later_blocks)
{
    rig_await_connection(rig, service->pid);
    hold_more(service, later_blocks);
    child_wait(service);
    assert_string_equal(service->err, "");
    rig_stop(rig);
    assert_last_heap(rig, service->pid, later_blocks);
}

static void the_last_heap_arrives_however_a_program_ends(void **state)
{
    (void)state;
    static const char *const lives[] = {"exit", "_exit", "crash", "kill", "exec"};
    static const int statuses[] = {0, 0, 128 + SIGSEGV, 128 + SIGKILL, 0};
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--interval", "30m"));
    for (size_t i = 0; i < sizeof lives / sizeof *lives; i++) {
        struct child service = rig_service(&rig, lives[i], NULL);
        hold_more(&service, 1);
        child_wait(&service);
        assert_int_equal(service.status, statuses[i]);
        for (int rounds = 0; !profiles_count(rig.output, "memory", .pid = (uint32_t)service.pid);)
            rig_nap(&rounds, lives[i]);
        assert_last_heap(&rig, service.pid, 1);
    }
    rig_stop(&rig);
}

static void each_program_has_its_own_name_and_labels(void **state)
{
    (void)state;
    struct standin *server = standin_start(NULL);
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--server", standin_url(server), "--label", "pod=p,tier=any",
                            "--exit-timeout", "1m"));
    struct child cart = rig_service(&rig, "exit", "PYROSCOPE_APPLICATION_NAME=cart");
    struct child other = rig_service(&rig, "kill", "PYROSCOPE_LABELS=tier=back");
    hold_more(&other, 1);
    child_wait(&cart);
    child_wait(&other);
    rig_stop(&rig);

    struct standin_push push = standin_latest(
        server, QUERY(.type = TYPE_INUSE_SPACE, .service = "cart", .leaf = "hold_at_start"));
    assert_int_equal(push.total, START_BYTES);
    assert_contains(push.labels, "pod=p,");
    assert_contains(push.labels, "tier=any,");
    push = standin_latest(server, QUERY(.type = TYPE_INUSE_SPACE, .service = "sidecar_service",
                                        .leaf = "hold_later"));
    assert_int_equal(push.total, LATER_BYTES);
    assert_contains(push.labels, "tier=back,");
    standin_stop(server);
}

static void a_late_sidecar_gets_all_that_came_before(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    struct child service = rig_service(&rig, "kill", NULL);
    hold_more(&service, 1);
    rig_start(&rig, NULL);
    finish(&rig, &service, 2);
}

static void restart(struct rig rig, int signal)
{
    rig_start(&rig, STRINGS("--grace", "0s", "--interval", "30m"));
    struct child service = rig_service(&rig, "kill", NULL);
    rig_await_connection(&rig, service.pid);
    hold_more(&service, 1);
    kill(rig.sidecar.pid, signal);
    child_wait(&rig.sidecar);
    hold_more(&service, 2);
    rig_start(&rig, NULL);
    finish(&rig, &service, 3);
}

static void programs_reconnect_after_the_sidecar_is_killed(void **state)
{
    (void)state;
    restart(rig_plan(), SIGKILL);
}

static void programs_reconnect_after_a_clean_restart(void **state)
{
    (void)state;
    restart(rig_plan(), SIGTERM);
}

static void programs_reconnect_to_an_abstract_socket(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    rig.socket = scratch_text("@%s", rig.socket);
    restart(rig, SIGTERM);
}

static void a_stopped_sidecar_holds_nobody_up_and_catches_up(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    rig_start(&rig, NULL);
    struct child service = rig_service(&rig, "exit", NULL);
    rig_await_connection(&rig, service.pid);
    kill(rig.sidecar.pid, SIGSTOP);
    hold_more(&service, 1);
    /* This one lives and dies unseen. */
    struct child brief = rig_service(&rig, "exit", NULL);
    child_wait(&brief);
    assert_int_equal(brief.status, 0);
    kill(rig.sidecar.pid, SIGCONT);
    finish(&rig, &service, 2);
    assert_last_heap(&rig, brief.pid, 0);
}

static void sigterm_waits_for_the_programs_to_end(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--grace", "60m"));
    struct child service = rig_service(&rig, "kill", NULL);
    kill(rig.sidecar.pid, SIGTERM);
    child_await_text(rig.sidecar.err_path, "stopping");
    hold_more(&service, 1);
    child_wait(&service);
    child_wait(&rig.sidecar);
    assert_int_equal(rig.sidecar.status, 0);
    assert_last_heap(&rig, service.pid, 1);
    assert_int_not_equal(access(rig.socket, F_OK), 0);
}

static void a_second_signal_ends_the_grace_time(void **state)
{
    (void)state;
    struct rig rig = rig_plan();
    rig_start(&rig, STRINGS("--grace", "60m", "--interval", "30m"));
    struct child service = rig_service(&rig, "exit", NULL);
    kill(rig.sidecar.pid, SIGINT);
    child_await_text(rig.sidecar.err_path, "stopping");
    rig_stop(&rig);
    struct profiles *heap = profiles_load(rig.output, "memory");
    assert_int_equal(profiles_flat(heap, "inuse_space", "hold_at_start"), START_BYTES);
    assert_null(profiles_comment(heap, "final"));
    profiles_destroy(heap);
    child_wait(&service);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_heap_arrives_however_a_program_ends),
        cmocka_unit_test(each_program_has_its_own_name_and_labels),
        cmocka_unit_test(a_late_sidecar_gets_all_that_came_before),
        cmocka_unit_test(programs_reconnect_after_the_sidecar_is_killed),
        cmocka_unit_test(programs_reconnect_after_a_clean_restart),
        cmocka_unit_test(programs_reconnect_to_an_abstract_socket),
        cmocka_unit_test(a_stopped_sidecar_holds_nobody_up_and_catches_up),
        cmocka_unit_test(sigterm_waits_for_the_programs_to_end),
        cmocka_unit_test(a_second_signal_ends_the_grace_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
