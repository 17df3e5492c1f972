/* Names that fail to resolve, hang or move. */
#include <stdatomic.h>
#include <unistd.h>

#include "tests/upload/rig.h"

static const char *_Atomic address; /* NULL: no such name */
static atomic_bool hangs;
static atomic_int lookups, lookups_outside_gate, threads;
static _Thread_local bool in_gate;

static int find(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **list)
{
    (void)service, (void)hints;
    lookups++;
    lookups_outside_gate += !in_gate;
    while (hangs)
        rig_nap();
    const char *now = address;
    if (!now || strcmp(name, STANDIN_NAME) != 0)
        return EAI_NONAME;
    *list = rig_address(now);
    return 0;
}

static void begin(void)
{
    threads++;
}

static void end(void)
{
    threads--;
}

static void pass_gate(void)
{
    in_gate = !in_gate;
}

static struct rig *prepare(const char *first_address)
{
    address = first_address;
    lookups = 0;
    struct rig *rig = rig_prepare(NULL);
    rig_set(rig, server, "http://" STANDIN_NAME ":%u", standin_port(rig->server));
    rig->tuning.transport.resolver.find = find;
    rig->tuning.transport.host = (struct upload_host){begin, end, pass_gate, pass_gate};
    return rig;
}

static void stop(struct rig *rig)
{
    rig_stop(rig);
    hangs = false;
    AWAIT(threads == 0);
    assert_int_equal(lookups_outside_gate, 0);
}

static void an_answer_is_reused(void **state)
{
    (void)state;
    struct rig *rig = prepare("127.0.0.1");
    rig_launch(rig);
    for (int i = 0; i < 20; i++)
        rig_push(rig, "demo", 1);
    assert_int_equal(rig_finish(rig).sent, 20);
    assert_int_equal(lookups, 1);
    stop(rig);
}

static void failing_dns_is_told_once_and_outlasted(void **state)
{
    (void)state;
    struct rig *rig = prepare(NULL);
    rig_launch(rig);
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .failed_attempts = 4);
    address = "127.0.0.1";
    rig_await_log("work again");
    assert_int_equal(rig_total(rig), 1);
    assert_int_equal(scratch_count(rig_log(), "cannot resolve " STANDIN_NAME " (DNS)"), 1);
    stop(rig);
}

static void a_hung_resolver_costs_one_thread_and_does_not_hold_up_the_end(void **state)
{
    (void)state;
    struct rig *rig = prepare("127.0.0.1");
    rig->settings.upload_timeout_ns = 10 * NS_PER_MS;
    hangs = true;
    rig_launch(rig);
    rig_push(rig, "demo", 1);
    RIG_AWAIT(rig, .failed_attempts = 3);
    AWAIT(lookups > 0);
    assert_int_equal(rig_finish(rig).dropped, 1);
    assert_int_equal(lookups, 1);
    assert_int_equal(threads, 1);
    assert_contains(rig_log(), "(DNS): no answer in time");
    stop(rig); /* lets it answer to an uploader that is gone */
}

static void the_old_address_serves_while_dns_fails_or_hangs(void **state)
{
    (void)state;
    struct rig *rig = prepare("127.0.0.1");
    rig->tuning.transport.address_lifetime_ns = 0;
    rig_launch(rig);
    for (uint64_t sent = 1; lookups < 6; sent++) {
        require(sent < 50000, "the name is not looked up again");
        rig_push(rig, "demo", 1);
        RIG_AWAIT(rig, .sent = sent);
        address = NULL;
    }
    hangs = true;
    for (int i = 0; i < 20; i++)
        rig_push(rig, "demo", 1);
    struct upload_stats stats = rig_finish(rig);
    assert_int_equal(stats.failed_attempts + stats.dropped, 0);
    stop(rig);
}

static void a_server_that_moves_is_followed(void **state)
{
    (void)state;
    struct rig *rig = prepare("127.0.0.2");
    /* The old address: our own socket, which does not listen. */
    struct sockaddr_in old = {.sin_family = AF_INET,
                              .sin_port = htons(standin_port(rig->server)),
                              .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    int deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(deaf, (struct sockaddr *)&old, sizeof old), 0);
    rig->tuning.transport.address_lifetime_ns = 3600 * NS_PER_SECOND;
    rig_launch(rig);
    rig_push(rig, "demo", 1);
    rig_await_log("cannot connect");
    address = "127.0.0.1";
    RIG_AWAIT(rig, .sent = 1);
    close(deaf);
    stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_is_reused),
        cmocka_unit_test(failing_dns_is_told_once_and_outlasted),
        cmocka_unit_test(a_hung_resolver_costs_one_thread_and_does_not_hold_up_the_end),
        cmocka_unit_test(the_old_address_serves_while_dns_fails_or_hangs),
        cmocka_unit_test(a_server_that_moves_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
