#include "tests/upload/rig.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "pprof/codec.h"

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static char log_text[1 << 16];

static void keep_line(const char *line, size_t length)
{
    pthread_mutex_lock(&log_mutex);
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%.*s", (int)length, line);
    pthread_mutex_unlock(&log_mutex);
}

const char *rig_log(void)
{
    pthread_mutex_lock(&log_mutex);
    const char *text = scratch_text("%s", log_text);
    pthread_mutex_unlock(&log_mutex);
    return text;
}

void rig_nap(void)
{
    usleep(1000);
}

void rig_await_log(const char *part)
{
    for (int64_t since = clock_monotonic(); !strstr(rig_log(), part); rig_nap())
        require(clock_monotonic() - since < 60 * NS_PER_SECOND, "no \"%s\" in:\n%s", part,
                rig_log());
}

struct addrinfo *rig_address(const char *address)
{
    struct addrinfo *list = calloc(1, sizeof *list + sizeof(struct sockaddr_in));
    if (!list)
        abort();
    struct sockaddr_in *socket_address = (struct sockaddr_in *)(list + 1);
    inet_pton(AF_INET, address, &socket_address->sin_addr);
    list->ai_family = AF_INET;
    list->ai_addr = (struct sockaddr *)socket_address;
    return list;
}

static int find_loopback(const char *name, const char *service, const struct addrinfo *hints,
                         struct addrinfo **list)
{
    (void)name, (void)service, (void)hints;
    *list = rig_address("127.0.0.1");
    return 0;
}

static void release_address(struct addrinfo *list)
{
    free(list);
}

struct rig *rig_prepare(const struct standin_options *options)
{
    struct rig *rig = calloc(1, sizeof *rig);
    require(rig, "out of memory");
    pthread_mutex_lock(&log_mutex);
    log_text[0] = '\0';
    pthread_mutex_unlock(&log_mutex);
    log_set_sink(keep_line);

    rig->server = standin_start(options);
    rig_set(rig, server, "%s", standin_url(rig->server));
    rig->settings.queue_bytes = 16 << 20;
    rig->settings.upload_timeout_ns = 60 * NS_PER_SECOND;
    rig->tuning = upload_default_tuning();
    rig->tuning.first_backoff_ns = NS_PER_MS;
    rig->tuning.transport.resolver = (struct resolver){find_loopback, release_address};
    rig->time_ns = clock_unix() - 600 * NS_PER_SECOND;
    return rig;
}

void rig_launch(struct rig *rig)
{
    struct error error;
    rig->uploader = uploader_create_tuned(&rig->settings, &rig->tuning, &error);
    require(rig->uploader, "%s", error.message);
}

struct rig *rig_start(void)
{
    struct rig *rig = rig_prepare(NULL);
    rig_launch(rig);
    return rig;
}

struct upload_stats rig_finish(struct rig *rig)
{
    struct uploader *uploader = rig->uploader;
    rig->uploader = NULL;
    return uploader_finish(uploader, clock_monotonic() + 60 * NS_PER_SECOND);
}

void rig_stop(struct rig *rig)
{
    rig_finish(rig);
    struct standin *server = rig->server;
    free(rig);
    standin_stop(server);
}

void rig_push_labelled(struct rig *rig, const char *service, int64_t bytes,
                       const struct upload_label *labels, size_t label_count)
{
    struct profile *profile = profile_create();
    require(profile, "out of memory");
    profile_add_type(profile, "alloc_space", "bytes");
    profile->period_type = (struct profile_type){profile_add_string(profile, "space"),
                                                 profile_add_string(profile, "bytes")};
    profile->time_ns = rig->time_ns;
    uint32_t location = profile_add_marker(profile, "work");
    profile_add_sample(
        profile, &(struct profile_sample){.locations = &location, .depth = 1, .values = &bytes});
    struct profile_bytes pprof;
    require(profile_encode(profile, &pprof), "out of memory");
    uploader_push(rig->uploader, &(struct upload_profile){"memory", service, labels, label_count,
                                                          pprof.data, pprof.size, rig->time_ns});
    rig->time_ns += 10 * NS_PER_MS;
    free(pprof.data);
    profile_destroy(profile);
}

void rig_push(struct rig *rig, const char *service, int64_t bytes)
{
    rig_push_labelled(rig, service, bytes, NULL, 0);
}

int64_t rig_total(struct rig *rig)
{
    return standin_total(rig->server, QUERY(.type = TYPE_ALLOC_SPACE));
}

static bool has_reached(struct upload_stats now, struct upload_stats goal)
{
    return now.sent >= goal.sent && now.failed_attempts >= goal.failed_attempts &&
           now.rejected >= goal.rejected && now.dropped >= goal.dropped;
}

void rig_await(struct rig *rig, struct upload_stats at_least)
{
    for (int64_t since = clock_monotonic(); !has_reached(uploader_stats(rig->uploader), at_least);
         rig_nap())
        require(clock_monotonic() - since < 60 * NS_PER_SECOND, "counts not reached:\n%s",
                rig_log());
}
