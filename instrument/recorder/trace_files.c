#include "instrument/recorder/trace_files.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "config/destination.h"
#include "config/table.h"
#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/recorder/fd_sender.h"
#include "instrument/recorder/home.h"

_Static_assert((int)TRACE_DESTINATION_SIZE == SETTINGS_PATH_SIZE, "a setting fits in the segment");
_Static_assert(TRACE_CONTEXT_SIZE == sizeof process.settings.memtrace_context, "likewise");

struct claims {
    void *pages[TRACE_KINDS];
};

FORK_WIPED(WIPED_TRACE_FILES, struct claims, claims);

static struct trace_files_host memtrace_host;
static int64_t first_start_ns; /* files written since are kept, over later starts too */

static const char *setting_of(enum trace_kind kind)
{
    return kind == TRACE_MEMTRACE ? process.settings.memtrace : process.settings.trace;
}

static bool was_set(const struct setting *row)
{
    return process.settings.sources[setting_index(row)] != SETTING_FROM_DEFAULT;
}

bool trace_files_look_up(const char *url, struct trace_files_host *host, struct error *error)
{
    struct destination_address address;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    host->count = 0;
    if (!destination_split_tcp(url, &address))
        return error_set(error, "%s: expected a host and a port, as in tcp://localhost:9000", url);
    int failure = getaddrinfo(address.host, address.service, &hints, &list);
    if (failure)
        return error_set(error, "%s: cannot find the host: %s", url, gai_strerror(failure));
    for (struct addrinfo *at = list; at && host->count < TRACE_FILES_MAX_ADDRESSES;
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
int trace_files_connect(const struct trace_files_host *host)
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

int trace_files_open_trace(const char *pattern, char path[TRACE_DESTINATION_SIZE])
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int file = destination_open(pattern, (uint32_t)process_pid(), first_start_ns, path,
                                TRACE_DESTINATION_SIZE);
    file = file < 0 ? -errno : file;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return file;
}

int trace_files_open_dump(const char *pattern, char path[TRACE_DESTINATION_SIZE])
{
    if (!destination_expand(pattern, (uint32_t)process_pid(), path, TRACE_DESTINATION_SIZE))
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
        !destination_expand(pattern, (uint32_t)process_pid(), path, sizeof path) ||
        (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
        return;
    int descriptor = trace_files_open_trace(pattern, path);
    if (descriptor < 0)
        return; /* the agent will try, and say why */
    OWN_MEMORY_IN_FLUX;
    long page = memory_locks_map(NULL, SYSTEM_PAGE, PROT_NONE, MAP_SHARED, descriptor, 0);
    system_call(SYS_close, descriptor);
    if (page < 0)
        return;
    system_call(SYS_madvise, page, SYSTEM_PAGE, MADV_DONTFORK);
    own_memory_add_uninherited((void *)page, SYSTEM_PAGE);
    claims->pages[kind] = (void *)page;
    memcpy(status->setting, path, sizeof path);
    status->claimed = true;
}

void trace_files_release(enum trace_kind kind)
{
    if (claims->pages[kind])
        system_unmap(claims->pages[kind], SYSTEM_PAGE);
    claims->pages[kind] = NULL;
}

void trace_files_claim(struct segment *segment)
{
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++)
        claim(kind, &segment->traces->status[kind]);
}

void trace_files_begin_run(void)
{
    if (!first_start_ns)
        first_start_ns = system_unix_time();
}

void trace_files_look_up_setting(void)
{
    struct error error;
    if (destination_is_tcp(process.settings.memtrace) &&
        !trace_files_look_up(process.settings.memtrace, &memtrace_host, &error))
        log_warn("there will be no allocation trace: %s", error.message);
}

void trace_files_publish(struct segment *segment)
{
    const struct settings *settings = &process.settings;
    struct segment_traces *traces = segment->traces;
    traces->dump_threshold_percent =
        was_set(SETTING_OF(dump_threshold_percent)) ? settings->dump_threshold_percent : -1;
    traces->dump_depth = was_set(SETTING_OF(dump_depth)) ? (int64_t)settings->dump_depth : -1;
    if (was_set(SETTING_OF(memtrace_context)))
        memcpy(traces->context, settings->memtrace_context, sizeof traces->context);
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++) {
        struct trace_status *status = &traces->status[kind];
        status->has_setting = setting_of(kind)[0] != 0;
        memcpy(status->setting, setting_of(kind), strlen(setting_of(kind)));
    }
}

/* Closes both. If `failed`, `file` is -errno. */
static bool send_file(struct fd_sender *sender, uint8_t use, uint32_t number, int file, bool failed)
{
    uint64_t argument = trace_file_argument(use, failed ? (uint16_t)-file : 0, number);
    int result = fd_sender_send(sender, MESSAGE_FILE, argument, &file, file >= 0, false);
    fd_sender_close(sender);
    if (file >= 0)
        system_call(SYS_close, file);
    return result == 0;
}

static bool is_owed(const struct trace_status *status)
{
    return status->has_setting && !status->file_sent && (status->file_wanted || !home->opens_files);
}

bool trace_files_are_owed(const struct segment *segment)
{
    return is_owed(&segment->traces->status[TRACE_MEMTRACE]) ||
           is_owed(&segment->traces->status[TRACE_PROBES]);
}

void trace_files_send_traces(struct segment *segment)
{
    static char path[TRACE_DESTINATION_SIZE]; /* for the sake of small stacks */
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++) {
        struct trace_status *status = &segment->traces->status[kind];
        struct fd_sender sender;
        if (!is_owed(status) || fd_sender_open(&sender) != 0)
            continue;
        int file = destination_is_tcp(setting_of(kind))
                       ? trace_files_connect(&memtrace_host)
                       : trace_files_open_trace(setting_of(kind), path);
        status->file_sent = send_file(&sender, (uint8_t)kind, 0, file, file < 0);
    }
}

const char *trace_files_dump_pattern(const struct segment *segment)
{
    const struct setting *row = SETTING_OF(dump_file);
    if (segment->traces->has_dump_file && (!was_set(row) || home->shares_settings))
        return NULL;
    return process.settings.dump_file[0] ? process.settings.dump_file : row->initial;
}

__attribute__((noinline)) static bool send_dump(const struct segment *segment, uint32_t number)
{
    char path[TRACE_DESTINATION_SIZE];
    struct fd_sender sender;
    if (fd_sender_open(&sender) != 0)
        return false;
    const char *pattern = trace_files_dump_pattern(segment);
    int file = pattern ? trace_files_open_dump(pattern, path) : -1;
    return send_file(&sender, TRACE_FILE_DUMP, number, file, pattern && file < 0);
}

void trace_files_send_dump(struct segment *segment)
{
    uint32_t asked = segment->header->control.dump.asked, sent = segment->traces->dump_sent;
    if (asked == sent || !atomic_compare_exchange_strong(&segment->traces->dump_sent, &sent, asked))
        return;
    if (!send_dump(segment, asked))
        atomic_compare_exchange_strong(&segment->traces->dump_sent, &asked, sent);
}
