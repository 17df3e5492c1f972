#include "instrument/link/destinations.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "config/destination.h"
#include "config/table.h"
#include "instrument/link/courier.h"
#include "instrument/link/identity.h"
#include "instrument/link/link.h"

_Static_assert((int)TRACE_DESTINATION_SIZE == SETTINGS_PATH_SIZE, "a setting fits in the segment");
_Static_assert(TRACE_CONTEXT_SIZE == sizeof process.settings.memtrace_context, "likewise");

static struct destinations_host memtrace_host;
static int64_t first_start_ns; /* files written since are kept, over later starts too */

static const char *setting_of(enum trace_kind kind)
{
    return kind == TRACE_MEMTRACE ? process.settings.memtrace : process.settings.trace;
}

static bool was_set(const struct setting *row)
{
    return process.settings.sources[setting_index(row)] != SETTING_FROM_DEFAULT;
}

bool destinations_look_up(const char *url, struct destinations_host *host, struct error *error)
{
    struct destination_address address;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    host->count = 0;
    if (!destination_split_tcp(url, &address))
        return error_set(error, "%s: expected a host and a port, as in tcp://localhost:9000", url);
    int failure = getaddrinfo(address.host, address.service, &hints, &list);
    if (failure)
        return error_set(error, "%s: cannot find the host: %s", url, gai_strerror(failure));
    for (struct addrinfo *at = list; at && host->count < DESTINATIONS_MAX_ADDRESSES;
         at = at->ai_next) {
        if (at->ai_addrlen > sizeof host->addresses->bytes)
            continue;
        memcpy(host->addresses[host->count].bytes, at->ai_addr, at->ai_addrlen);
        host->addresses[host->count++].size = at->ai_addrlen;
    }
    freeaddrinfo(list);
    return true;
}

/* Only an address that refuses at once, as this machine's do, makes way for the next. */
int destinations_connect(const struct destinations_host *host)
{
    int result = -EHOSTUNREACH;
    for (size_t i = 0; i < host->count; i++) {
        const struct sockaddr *address = (const struct sockaddr *)host->addresses[i].bytes;
        int socket = (int)system_call(SYS_socket, address->sa_family,
                                      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
        if ((result = socket) < 0)
            continue;
        result = (int)system_call(SYS_connect, socket, address, host->addresses[i].size);
        if (result == -EINPROGRESS) {
            int cause = 0;
            socklen_t size = sizeof cause;
            system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_ERROR, &cause, &size);
            result = -cause;
        }
        if (result == 0)
            return socket;
        system_call(SYS_close, socket);
    }
    return result;
}

int destinations_open_trace(const char *pattern, char path[TRACE_DESTINATION_SIZE])
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int file = destination_open(pattern, (uint32_t)local.pid, first_start_ns, path,
                                TRACE_DESTINATION_SIZE);
    file = file < 0 ? -errno : file;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return file;
}

int destinations_open_dump(const char *pattern, char path[TRACE_DESTINATION_SIZE])
{
    if (!destination_expand(pattern, (uint32_t)local.pid, path, TRACE_DESTINATION_SIZE))
        return -ENAMETOOLONG;
    return (int)system_call(SYS_openat, AT_FDCWD, path,
                            O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                            0666);
}

/* A mapping keeps the file's lock, where a descriptor would be the program's to close. */
static void claim(enum trace_kind kind, struct trace_status *status)
{
    char path[TRACE_DESTINATION_SIZE];
    struct stat file;
    const char *pattern = setting_of(kind);
    if (!pattern[0] || destination_is_tcp(pattern) ||
        !destination_expand(pattern, (uint32_t)local.pid, path, sizeof path) ||
        (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
        return;
    int descriptor = destinations_open_trace(pattern, path);
    if (descriptor < 0)
        return; /* the agent will try, and say why */
    long page = system_call(SYS_mmap, NULL, SYSTEM_PAGE, PROT_NONE, MAP_SHARED, descriptor, 0);
    system_call(SYS_close, descriptor);
    if (page < 0)
        return;
    system_call(SYS_madvise, page, SYSTEM_PAGE, MADV_DONTFORK);
    local.trace_claims[kind] = (void *)page;
    memcpy(status->setting, path, sizeof path);
    status->claimed = true;
}

void destinations_release(enum trace_kind kind)
{
    if (local.trace_claims[kind])
        system_call(SYS_munmap, local.trace_claims[kind], SYSTEM_PAGE);
    local.trace_claims[kind] = NULL;
}

void destinations_begin(void)
{
    const struct settings *settings = &process.settings;
    struct error error;
    if (!process_agent_is_inside() && !settings->launch_token[0] &&
        destination_is_tcp(settings->memtrace) &&
        !destinations_look_up(settings->memtrace, &memtrace_host, &error))
        log_warn("there will be no allocation trace: %s", error.message);
    if (!first_start_ns)
        first_start_ns = system_unix_time();
    local.claims_wanted = process_agent_is_inside();
}

bool destinations_publish(struct segment *segment)
{
    const struct settings *settings = &process.settings;
    struct segment_traces *traces = &segment->traces;
    if (!link_reserve(traces, sizeof *traces))
        return false;
    traces->dump_threshold_percent =
        was_set(SETTING_OF(dump_threshold_percent)) ? settings->dump_threshold_percent : -1;
    traces->dump_depth = was_set(SETTING_OF(dump_depth)) ? (int64_t)settings->dump_depth : -1;
    if (was_set(SETTING_OF(memtrace_context)))
        memcpy(traces->context, settings->memtrace_context, sizeof traces->context);
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++) {
        struct trace_status *status = &traces->status[kind];
        status->has_setting = setting_of(kind)[0] != 0;
        memcpy(status->setting, setting_of(kind), strlen(setting_of(kind)));
        if (local.claims_wanted)
            claim(kind, status);
    }
    local.claims_wanted = false;
    return true;
}

/* Closes both. If `failed`, `file` is -errno. */
static bool send_file(int socket, uint8_t use, uint32_t number, int file, bool failed)
{
    uint64_t argument = trace_file_argument(use, failed ? (uint16_t)-file : 0, number);
    int result =
        courier_send(socket, MESSAGE_FILE, identity_get()->key, argument, &file, file >= 0);
    if (file >= 0)
        system_call(SYS_close, file);
    return result == 0;
}

static bool is_owed(const struct trace_status *status)
{
    return status->has_setting && !status->file_sent &&
           (status->file_wanted || !process.settings.launch_token[0]);
}

bool destinations_are_owed(const struct segment *segment)
{
    return is_owed(&segment->traces.status[TRACE_MEMTRACE]) ||
           is_owed(&segment->traces.status[TRACE_PROBES]);
}

void destinations_send_traces(struct segment *segment)
{
    static char path[TRACE_DESTINATION_SIZE]; /* for the sake of small stacks */
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++) {
        struct trace_status *status = &segment->traces.status[kind];
        int socket = is_owed(status) ? courier_connect() : -1;
        if (socket < 0)
            continue;
        int file = destination_is_tcp(setting_of(kind))
                       ? destinations_connect(&memtrace_host)
                       : destinations_open_trace(setting_of(kind), path);
        status->file_sent = send_file(socket, (uint8_t)kind, 0, file, file < 0);
    }
}

const char *destinations_dump_pattern(const struct segment *segment)
{
    const struct setting *row = SETTING_OF(dump_file);
    if (segment->traces.has_dump_file && (!was_set(row) || process_agent_is_inside()))
        return NULL;
    return process.settings.dump_file[0] ? process.settings.dump_file : row->initial;
}

__attribute__((noinline)) static bool send_dump(const struct segment *segment, uint32_t number)
{
    char path[TRACE_DESTINATION_SIZE];
    int socket = courier_connect();
    if (socket < 0)
        return false;
    const char *pattern = destinations_dump_pattern(segment);
    int file = pattern ? destinations_open_dump(pattern, path) : -1;
    return send_file(socket, TRACE_FILE_DUMP, number, file, pattern && file < 0);
}

void destinations_send_dump(struct segment *segment)
{
    uint32_t asked = segment->control.dump.asked, sent = segment->traces.dump_sent;
    if (asked == sent || !atomic_compare_exchange_strong(&segment->traces.dump_sent, &sent, asked))
        return;
    uint64_t mask = system_block_signals();
    if (!send_dump(segment, asked))
        atomic_compare_exchange_strong(&segment->traces.dump_sent, &asked, sent);
    system_restore_signals(mask);
}
