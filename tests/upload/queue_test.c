/* The retry policy at its real time scale, on a simulated clock. */
#include "tests/upload/rig.h"
#include "upload/queue.h"

#define SECOND NS_PER_SECOND

/* A profile's body is one byte, which says whether the server can store it. */
enum { GOOD, BAD };

struct simulation {
    struct queue queue;
    int64_t now_ns;
    uint64_t random;
    unsigned failing_percent;
    int64_t longest_wait_ns; /* of a stored profile */
};

static void begin(struct simulation *simulation, uint64_t seed)
{
    *simulation = (struct simulation){.now_ns = SECOND, .random = seed};
    queue_init(&simulation->queue, 16 << 20, upload_default_tuning().first_backoff_ns, seed);
}

static void add(struct simulation *simulation, uint8_t quality, size_t size)
{
    uint8_t *body = malloc(size);
    require(body, "out of memory");
    *body = quality;
    queue_add(&simulation->queue, body, size, simulation->now_ns);
}

static struct queue_entry *take(struct simulation *simulation, int64_t *wake_ns)
{
    return queue_take(&simulation->queue, simulation->now_ns, simulation->now_ns, wake_ns);
}

static void fail_entry(struct simulation *simulation, struct queue_entry *entry, int64_t after_ns)
{
    queue_settle(&simulation->queue, entry,
                 &(struct outcome){.kind = OUTCOME_SERVER_ERROR, .retry_after_ns = after_ns},
                 simulation->now_ns);
}

/* Each request takes a millisecond. */
static void run(struct simulation *simulation, int64_t duration_ns)
{
    int64_t end_ns = simulation->now_ns + duration_ns, wake_ns;
    while (simulation->now_ns < end_ns) {
        struct queue_entry *entry = take(simulation, &wake_ns);
        if (!entry) {
            simulation->now_ns = wake_ns < end_ns ? wake_ns : end_ns;
            continue;
        }
        simulation->now_ns += NS_PER_MS;
        if (*entry->body == BAD ||
            test_random(&simulation->random) % 100 < simulation->failing_percent) {
            fail_entry(simulation, entry, 0);
            continue;
        }
        if (simulation->now_ns - entry->time_ns > simulation->longest_wait_ns)
            simulation->longest_wait_ns = simulation->now_ns - entry->time_ns;
        queue_settle(&simulation->queue, entry, &(struct outcome){0}, simulation->now_ns);
    }
}

/* `per_second` profiles, of which `bad_percent` are bad. Returns the number of good ones. */
static uint64_t feed(struct simulation *simulation, int seconds, int per_second,
                     unsigned bad_percent)
{
    uint64_t good = 0;
    for (int i = 0; i < seconds * per_second; i++) {
        bool bad = test_random(&simulation->random) % 100 < bad_percent;
        add(simulation, bad ? BAD : GOOD, 1);
        good += !bad;
        run(simulation, SECOND / per_second);
    }
    return good;
}

static void backoff_doubles_to_a_cap_and_is_jittered(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 1);
    add(&simulation, GOOD, 1);
    int64_t previous_ns = 0, wake_ns;
    for (int i = 0; i < 20; i++) {
        fail_entry(&simulation, take(&simulation, &wake_ns), 0);
        assert_null(take(&simulation, &wake_ns));
        int64_t limit_ns = SECOND / 2 << (i < 6 ? i : 6), wait_ns = wake_ns - simulation.now_ns;
        assert_in_range(wait_ns, limit_ns / 2, limit_ns);
        assert_int_not_equal(wait_ns, previous_ns);
        previous_ns = wait_ns;
        simulation.now_ns = wake_ns;
    }
    queue_free(&simulation.queue);
}

static void an_outage_is_probed_by_one_request_at_a_time(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 2);
    for (int i = 0; i < 20; i++)
        add(&simulation, GOOD, 1);
    struct queue_entry *flying[TRANSPORT_SLOTS];
    int64_t wake_ns;
    for (int i = 0; i < TRANSPORT_SLOTS; i++)
        assert_non_null(flying[i] = take(&simulation, &wake_ns));
    assert_null(take(&simulation, &wake_ns));
    for (int i = 0; i < TRANSPORT_SLOTS; i++)
        fail_entry(&simulation, flying[i], 0);
    assert_non_null(take(&simulation, &wake_ns));
    assert_null(take(&simulation, &wake_ns));
    queue_free(&simulation.queue);
}

static void a_long_outage_costs_few_requests_and_no_profile(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 3);
    simulation.failing_percent = 100;
    uint64_t count = feed(&simulation, 1800, 5, 0);
    /* After the first few, probes are at least 16 s apart. */
    assert_in_range(simulation.queue.stats.failed_attempts, 1800 / 32, 1800 / 16 + 8);
    simulation.failing_percent = 0;
    run(&simulation, 32 * SECOND + (int64_t)count * NS_PER_MS);
    assert_int_equal(simulation.queue.stats.sent, count);
}

static void an_outage_of_over_an_hour_costs_only_what_is_too_old(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 4);
    simulation.failing_percent = 100;
    uint64_t count = feed(&simulation, 4000, 1, 0);
    simulation.failing_percent = 0;
    run(&simulation, 40 * SECOND);
    uint64_t too_old = simulation.queue.losses[LOSS_TOO_OLD];
    assert_in_range(too_old, 4000 - QUEUE_MAX_AGE_SECONDS, 4000 - QUEUE_MAX_AGE_SECONDS + 40);
    assert_int_equal(simulation.queue.stats.sent + too_old, count);
}

static void many_bad_profiles_do_not_hold_up_the_good(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 5);
    uint64_t good = feed(&simulation, 600, 20, 10);
    run(&simulation, 32 * SECOND);
    assert_int_equal(simulation.queue.stats.sent, good);
    assert_in_range(simulation.longest_wait_ns, 0, 15 * SECOND);
    assert_true(simulation.queue.losses[LOSS_ALWAYS_FAILS] > 0);
    queue_free(&simulation.queue);
}

static void a_run_of_bad_profiles_does_not_hide_a_good_one(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 6);
    for (int i = 0; i <= 100; i++)
        add(&simulation, i < 100 ? BAD : GOOD, 1);
    run(&simulation, SECOND);
    assert_int_equal(simulation.queue.stats.sent, 1);
    queue_free(&simulation.queue);
}

static void a_flaky_server_loses_nothing(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 7);
    simulation.failing_percent = 25;
    uint64_t count = feed(&simulation, 600, 20, 0);
    run(&simulation, 300 * SECOND);
    assert_int_equal(simulation.queue.stats.sent, count);
}

static void retry_after_holds_every_profile_even_when_hurried(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 8);
    add(&simulation, GOOD, 1);
    add(&simulation, GOOD, 1);
    int64_t wake_ns;
    fail_entry(&simulation, take(&simulation, &wake_ns), 120 * SECOND);
    queue_hurry(&simulation.queue);
    run(&simulation, 120 * SECOND);
    assert_int_equal(simulation.queue.stats.sent, 0);
    run(&simulation, SECOND);
    assert_int_equal(simulation.queue.stats.sent, 2);
}

static void overflow_takes_the_oldest_that_is_not_in_flight(void **state)
{
    (void)state;
    struct simulation simulation;
    begin(&simulation, 9);
    int64_t wake_ns;
    for (uint8_t i = 0; i < 3; i++)
        add(&simulation, i, 5 << 20);
    struct queue_entry *flying = take(&simulation, &wake_ns);
    add(&simulation, 3, 12 << 20); /* cannot fit, so it displaces nothing */
    add(&simulation, 4, 5 << 20);
    assert_int_equal(simulation.queue.stats.dropped, 2);
    assert_int_equal(*flying->body, 0);
    assert_int_equal(*take(&simulation, &wake_ns)->body, 2);
    assert_int_equal(*take(&simulation, &wake_ns)->body, 4);
    queue_free(&simulation.queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(backoff_doubles_to_a_cap_and_is_jittered),
        cmocka_unit_test(an_outage_is_probed_by_one_request_at_a_time),
        cmocka_unit_test(a_long_outage_costs_few_requests_and_no_profile),
        cmocka_unit_test(an_outage_of_over_an_hour_costs_only_what_is_too_old),
        cmocka_unit_test(many_bad_profiles_do_not_hold_up_the_good),
        cmocka_unit_test(a_run_of_bad_profiles_does_not_hide_a_good_one),
        cmocka_unit_test(a_flaky_server_loses_nothing),
        cmocka_unit_test(retry_after_holds_every_profile_even_when_hurried),
        cmocka_unit_test(overflow_takes_the_oldest_that_is_not_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
