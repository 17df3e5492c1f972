/* The uploader as a guest: the gate, signals and exit. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/upload/rig.h"

static atomic_int threads, unmasked_threads, holders, entries, waiters;
static atomic_bool gate_is_shut;

static void begin(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    unmasked_threads += !sigismember(&blocked, SIGPIPE) || !sigismember(&blocked, SIGTERM);
    threads++;
}

static void end(void)
{
    threads--;
}

static void enter(void)
{
    for (waiters++; gate_is_shut;)
        rig_nap();
    waiters--;
    holders++;
    entries++;
}

static void leave(void)
{
    holders--;
}

static struct rig *start_guest(void)
{
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, server, "http://" STANDIN_NAME ":%u", standin_port(rig->server));
    rig->settings.upload_timeout_ns = 3600 * NS_PER_SECOND;
    rig->tuning.transport.host = (struct upload_host){begin, end, enter, leave};
    rig_launch(rig);
    return rig;
}

static void exit_by_whether_openssl_lives(void)
{
    int (*initialize)(uint64_t, const void *) = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto");
    _exit(!initialize ? TEST_SKIPPED : !initialize(2, NULL));
}

/* Must be the first use of libcurl in this program. */
static void openssl_outlives_the_exit_handlers(void **state)
{
    (void)state;
    static struct settings settings = {.server = "https://127.0.0.1:1"};
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        atexit(exit_by_whether_openssl_lives); /* registered first, so it runs last */
        if (!uploader_create(&settings, NULL, NULL))
            _exit(2);
        exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == TEST_SKIPPED)
        skip();
    assert_int_equal(status, 0);
}

static void the_gate_is_free_while_waiting_and_the_deadline_ends_the_wait(void **state)
{
    (void)state;
    struct rig *rig = start_guest();
    standin_inject(rig->server, TROUBLE(.mute = true));
    rig_push(rig, "demo", 1);
    standin_await_requests(rig->server, 1);
    AWAIT(holders == 0);
    assert_true(entries > 0);
    assert_int_equal(uploader_finish(rig->uploader, clock_monotonic() + 50 * NS_PER_MS).dropped, 1);
    rig->uploader = NULL;
    AWAIT(threads == 0);
    assert_int_equal(unmasked_threads + holders, 0);
    rig_stop(rig);
}

static void a_shut_gate_stops_requests_but_not_pushing_or_finishing(void **state)
{
    (void)state;
    struct rig *rig = start_guest();
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .sent = 1);
    gate_is_shut = true;
    rig_push(rig, "demo", 1);
    AWAIT(waiters > 0);
    rig_push(rig, "demo", 1);
    assert_int_equal(uploader_finish(rig->uploader, 0).dropped, 2);
    rig->uploader = NULL;
    assert_int_equal(standin_traffic(rig->server).requests, 1);
    gate_is_shut = false;
    AWAIT(threads == 0);
    rig_stop(rig);
}

static void an_idle_uploader_stays_out_of_libcurl(void **state)
{
    (void)state;
    struct rig *rig = start_guest();
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .sent = 1);
    int before = entries;
    usleep(100 * 1000);
    assert_int_equal(entries, before);
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(openssl_outlives_the_exit_handlers),
        cmocka_unit_test(the_gate_is_free_while_waiting_and_the_deadline_ends_the_wait),
        cmocka_unit_test(a_shut_gate_stops_requests_but_not_pushing_or_finishing),
        cmocka_unit_test(an_idle_uploader_stays_out_of_libcurl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
