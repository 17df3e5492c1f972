#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/standin/server.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

static int bind_loopback(uint16_t *port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    require(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                bind(fd, (struct sockaddr *)&address, size) == 0 &&
                getsockname(fd, (struct sockaddr *)&address, &size) == 0,
            "cannot bind port %u: %s", *port, strerror(errno));
    *port = ntohs(address.sin_port);
    return fd;
}

void standin_resume(struct standin *standin)
{
    int listener = bind_loopback(&standin->options.port);
    require(listen(listener, SOMAXCONN) == 0, "cannot listen: %s", strerror(errno));
    standin->pausing = false;
    standin->daemon = server_start(standin, listener);
    require(standin->daemon, "cannot start the stand-in");
}

void standin_pause(struct standin *standin)
{
    pthread_mutex_lock(&standin->mutex);
    standin->pausing = true;
    pthread_cond_broadcast(&standin->changed);
    pthread_mutex_unlock(&standin->mutex);
    if (standin->daemon)
        MHD_stop_daemon(standin->daemon);
    standin->daemon = NULL;
}

struct standin *standin_start(const struct standin_options *given)
{
    struct standin *standin = calloc(1, sizeof *standin);
    require(standin, "out of memory");
    struct standin_options *options = &standin->options;
    if (given)
        *options = *given;
    if (!options->prefix)
        options->prefix = "";
    if (options->tls)
        standin->certificate = certificate_make(options->expired);
    standin->store.version_1 = options->version_1;
    pthread_mutex_init(&standin->mutex, NULL);
    pthread_cond_init(&standin->changed, NULL);
    standin->reservation = bind_loopback(&options->port);
    standin->url = scratch_text("%s://127.0.0.1:%u%s", options->tls ? "https" : "http",
                                options->port, options->prefix);
    standin_resume(standin);
    return standin;
}

void standin_stop(struct standin *standin)
{
    standin_pause(standin);
    const char *faults = standin_take_faults(standin);
    close(standin->reservation);
    arena_clear(&standin->store.arena);
    intern_clear(&standin->store.series);
    pthread_cond_destroy(&standin->changed);
    pthread_mutex_destroy(&standin->mutex);
    free(standin);
    require(!faults[0], "Pyroscope would have lost data:\n%s", faults);
}

const char *standin_url(const struct standin *standin)
{
    return standin->url;
}

const char *standin_setting(const struct standin *standin)
{
    return scratch_text("PYROSCOPE_SERVER_ADDRESS=%s", standin->url);
}

const char *standin_ca_file(const struct standin *standin)
{
    return standin->certificate.path;
}

uint16_t standin_port(const struct standin *standin)
{
    return standin->options.port;
}

const char *standin_take_faults(struct standin *standin)
{
    pthread_mutex_lock(&standin->mutex);
    const char *faults = standin->store.faults[0] ? scratch_text("%s", standin->store.faults) : "";
    standin->store.faults[0] = '\0';
    pthread_mutex_unlock(&standin->mutex);
    return faults;
}

void standin_inject(struct standin *standin, const struct standin_trouble *trouble)
{
    pthread_mutex_lock(&standin->mutex);
    standin->trouble = trouble ? *trouble : (struct standin_trouble){0};
    standin->injections++;
    pthread_cond_broadcast(&standin->changed);
    pthread_mutex_unlock(&standin->mutex);
}

struct standin_traffic standin_traffic(struct standin *standin)
{
    pthread_mutex_lock(&standin->mutex);
    struct standin_traffic traffic = standin->traffic;
    pthread_mutex_unlock(&standin->mutex);
    return traffic;
}

size_t standin_series_count(struct standin *standin)
{
    pthread_mutex_lock(&standin->mutex);
    size_t count = standin->store.series.count;
    pthread_mutex_unlock(&standin->mutex);
    return count;
}

const char *standin_last_request(struct standin *standin)
{
    pthread_mutex_lock(&standin->mutex);
    const char *request = scratch_text("%s", standin->last_request);
    pthread_mutex_unlock(&standin->mutex);
    return request;
}

static int64_t sum(struct standin *standin, const struct standin_query *query, FILE *stacks)
{
    require(query->type, "a total needs a profile type");
    int64_t total = 0;
    pthread_mutex_lock(&standin->mutex);
    for (const struct stored_push *push = standin->store.first; push; push = push->next)
        total += store_push_total(push, query, stacks);
    pthread_mutex_unlock(&standin->mutex);
    return total;
}

int64_t standin_total(struct standin *standin, const struct standin_query *query)
{
    return sum(standin, query, NULL);
}

const char *standin_stacks(struct standin *standin, const struct standin_query *query)
{
    char *text;
    size_t size;
    FILE *stacks = open_memstream(&text, &size);
    require(stacks, "out of memory");
    sum(standin, query, stacks);
    fclose(stacks);
    const char *kept = scratch_text("%s", text);
    free(text);
    return kept;
}

/* A stored push never changes, apart from its link, so it may be read without the lock. */
struct matches {
    size_t count;
    const struct stored_push *at_index, *latest;
};

static struct matches match(struct standin *standin, const struct standin_query *query,
                            size_t index)
{
    struct matches matches = {0};
    pthread_mutex_lock(&standin->mutex);
    for (const struct stored_push *push = standin->store.first; push; push = push->next) {
        if (query && !store_push_matches(push, query))
            continue;
        if (matches.count++ == index)
            matches.at_index = push;
        if (!matches.latest || push->time_ns >= matches.latest->time_ns)
            matches.latest = push;
    }
    pthread_mutex_unlock(&standin->mutex);
    return matches;
}

static struct standin_push describe(const struct stored_push *push,
                                    const struct standin_query *query)
{
    require(push, "the stand-in has no such push");
    return (struct standin_push){
        push->time_ns, push->duration_ns, query ? store_push_total(push, query, NULL) : 0,
        scratch_text("%s", push->service), scratch_text("%s", push->labels)};
}

size_t standin_push_count(struct standin *standin, const struct standin_query *query)
{
    return match(standin, query, 0).count;
}

struct standin_push standin_push(struct standin *standin, const struct standin_query *query,
                                 size_t index)
{
    return describe(match(standin, query, index).at_index, query);
}

struct standin_push standin_latest(struct standin *standin, const struct standin_query *query)
{
    return describe(match(standin, query, 0).latest, query);
}

/* Naps, and says whether to go on waiting. */
static bool has_patience(int64_t since_ns)
{
    usleep(2000);
    return clock_monotonic() - since_ns < PATIENCE_SECONDS * NS_PER_SECOND;
}

void standin_await(struct standin *standin, bool (*condition)(struct standin *, void *),
                   void *argument)
{
    for (int64_t since = clock_monotonic(); !condition(standin, argument);)
        require(has_patience(since), "the condition never held\n%s", standin_take_faults(standin));
}

void standin_await_requests(struct standin *standin, size_t count)
{
    size_t seen;
    for (int64_t since = clock_monotonic(); (seen = standin_traffic(standin).requests) < count;)
        require(has_patience(since), "only %zu of %zu requests came", seen, count);
}

void standin_await_pushes(struct standin *standin, const struct standin_query *query, size_t count)
{
    size_t seen;
    for (int64_t since = clock_monotonic(); (seen = standin_push_count(standin, query)) < count;)
        require(has_patience(since), "only %zu of %zu pushes came\n%s", seen, count,
                standin_take_faults(standin));
}

void standin_await_total(struct standin *standin, const struct standin_query *query,
                         int64_t at_least)
{
    int64_t seen;
    for (int64_t since = clock_monotonic(); (seen = standin_total(standin, query)) < at_least;)
        require(has_patience(since), "the total is only %" PRId64 " of %" PRId64 "\n%s", seen,
                at_least, standin_take_faults(standin));
}
