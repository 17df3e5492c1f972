#include "agent/loop/control_socket.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "agent/client/descriptors.h"
#include "agent/loop/control_request.h"
#include "base/clock.h"
#include "instrument/segment/message.h"

#define POLL_NS (5 * NS_PER_MS)
#define CALLER_PATIENCE_NS (10 * NS_PER_SECOND) /* for its request, or for it to read on */

enum {
    MAX_CALLS = 64,
    MAX_CALLS_OF_OWNERS = 40, /* the rest are kept for root and the agent's user */
};

struct call {
    struct call *next;
    int socket;
    bool has_request;
    int64_t heard_ns;
    size_t sent;
    struct control_job job;
};

struct control_socket {
    const struct intervals *intervals;
    int socket;   /* -1 once it has had to go */
    bool starved; /* of descriptors: polling would spin */
    struct call *calls;
    size_t call_count;
};

/* A seccomp filter that a program was started under may kill it for listening, and cannot be read.
 * One that process 1 has too is a container's, and those allow sockets. */
static bool filter_is_unknown(const struct intervals *intervals)
{
    if (!intervals->options->place->shares_process ||
        intervals->settings->sources[setting_index(SETTING_OF(control))] != SETTING_FROM_DEFAULT)
        return false;
    long mode = peer_status_number(gettid(), "Seccomp");
    if (mode == 0)
        return false;
    long count = peer_status_number(gettid(), "Seccomp_filters"); /* from Linux 5.9 on */
    return mode < 0 || count < 0 || mode != peer_status_number(1, "Seccomp") ||
           count != peer_status_number(1, "Seccomp_filters");
}

/* Around the calls that only this socket needs. The program cannot install a filter meanwhile. */
static bool begin_calls(const struct agent_options *options)
{
    if (options->host)
        options->host->gate_enter();
    return !options->may_listen || options->may_listen();
}

static void end_calls(const struct agent_options *options)
{
    if (options->host)
        options->host->gate_leave();
}

static int start_listening(const char *scope)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uint64_t)clock_unix() + (uint64_t)getpid();
    char name[CONTROL_NAME_SIZE];
    control_name_prefix(name, scope);
    snprintf(name + strlen(name), sizeof name - strlen(name), "%016" PRIx64, random);
    struct sockaddr_un address;
    socklen_t length = message_address(&address, name);
    int listening = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listening >= 0 && bind(listening, (struct sockaddr *)&address, length) == 0 &&
        listen(listening, MAX_CALLS) == 0)
        return listening;
    log_info("`smolder ps` will not find this agent: it cannot listen (%s)",
             strerrordesc_np(errno));
    if (listening >= 0)
        close(listening);
    return -1;
}

struct control_socket *control_socket_open(const struct intervals *intervals)
{
    if (!intervals->settings->control)
        return NULL;
    if (filter_is_unknown(intervals)) {
        log_info("`smolder ps` will not find this process, which may have a seccomp filter; set "
                 "SMOLDER_CONTROL=true if it may listen on a Unix socket");
        return NULL;
    }
    struct control_socket *control = calloc(1, sizeof *control);
    if (!control)
        return NULL;
    control->intervals = intervals;
    control->socket =
        begin_calls(intervals->options) ? start_listening(intervals->settings->control_scope) : -1;
    end_calls(intervals->options);
    return control;
}

static void hang_up(struct control_socket *control, struct call **link)
{
    struct call *call = *link;
    *link = call->next;
    control->call_count--;
    control_job_clear(&call->job);
    descriptor_close(call->socket);
    free(call);
}

void control_socket_close(struct control_socket *control)
{
    if (!control)
        return;
    while (control->calls)
        hang_up(control, &control->calls);
    if (control->socket >= 0)
        descriptor_close(control->socket);
    free(control);
}

/* False once there is nothing more to send, or nobody to send it to. */
static bool send_reply(struct call *call, int64_t now_ns)
{
    ssize_t size = 0;
    while (call->sent < call->job.reply_size &&
           (size = send(call->socket, call->job.reply + call->sent,
                        call->job.reply_size - call->sent, MSG_DONTWAIT | MSG_NOSIGNAL)) > 0) {
        call->sent += (size_t)size;
        call->heard_ns = now_ns;
    }
    return size < 0 && errno == EAGAIN && now_ns - call->heard_ns < CALLER_PATIENCE_NS;
}

static bool has_business(struct control_caller caller, const struct served *clients)
{
    while (clients && !control_may_touch(caller, clients))
        clients = clients->next;
    return caller.is_master || clients;
}

/* One that is refused holds no place. */
static void admit(struct control_socket *control, int socket, const struct served *clients)
{
    struct call *call = calloc(1, sizeof *call);
    if (!call) {
        descriptor_close(socket);
        return;
    }
    struct control_caller caller = control_caller_of(peer_of_socket(socket).user);
    call->socket = socket;
    call->heard_ns = clock_monotonic();
    call->job.caller = caller;
    call->next = control->calls;
    control->calls = call;
    control->call_count++;
    if (!has_business(caller, clients))
        control_job_fail(&call->job, CONTROL_DENIED);
    else if (control->call_count > (caller.is_master ? MAX_CALLS : MAX_CALLS_OF_OWNERS))
        control_job_fail(&call->job, "the agent has too many requests; try again");
    else
        return;
    send_reply(call, call->heard_ns);
    hang_up(control, &control->calls);
}

/* Far cheaper than an accept that finds nobody. */
static bool has_caller(const struct control_socket *control)
{
    struct pollfd socket = {.fd = control->socket, .events = POLLIN};
    return ppoll(&socket, 1, &(struct timespec){0}, NULL) != 0;
}

static void accept_calls(struct control_socket *control, const struct served *clients)
{
    const struct agent_options *options = control->intervals->options;
    /* Anyone may call, and a stranger is checked against every client. */
    int64_t end_ns = clock_monotonic() + POLL_NS;
    for (bool has_time = true; control->socket >= 0 && has_time;
         has_time = clock_monotonic() < end_ns) {
        bool is_allowed = begin_calls(options);
        bool is_called = is_allowed && has_caller(control);
        int socket =
            is_called ? accept4(control->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
        control->starved = is_called && socket < 0 && errno != EAGAIN;
        end_calls(options);
        if (!is_allowed) {
            close(control->socket);
            control->socket = -1;
        }
        if (socket < 0)
            return;
        admit(control, socket, clients);
    }
}

/* Returns when the call next needs us, or 0 if it is over. */
static int64_t serve(struct control_socket *control, struct call *call, struct served *clients)
{
    int64_t now_ns = clock_monotonic();
    if (!call->has_request) {
        /* It stays unread, or we would close any descriptors that came with it, and that can take
         * as long as the caller likes. */
        char bytes[sizeof(struct control_request) + 1];
        ssize_t size = recv(call->socket, bytes, sizeof bytes, MSG_DONTWAIT | MSG_PEEK);
        if (size < 0 && errno == EAGAIN && now_ns - call->heard_ns < CALLER_PATIENCE_NS)
            return now_ns + POLL_NS;
        if (size <= 0)
            return 0;
        call->has_request = true;
        control_job_begin(&call->job, bytes, (size_t)size, clients);
    }
    int64_t due_ns = control_job_step(&call->job, control->intervals);
    if (due_ns) {
        struct pollfd caller = {.fd = call->socket};
        return ppoll(&caller, 1, &(struct timespec){0}, NULL) > 0 ? 0 : due_ns;
    }
    return send_reply(call, now_ns) ? now_ns + POLL_NS : 0;
}

int64_t control_socket_step(struct control_socket *control, struct served *clients)
{
    int64_t next_ns = INT64_MAX;
    if (!control)
        return next_ns;
    accept_calls(control, clients);
    for (struct call **link = &control->calls; *link;) {
        int64_t due_ns = serve(control, *link, clients);
        if (!due_ns) {
            hang_up(control, link);
            continue;
        }
        next_ns = due_ns < next_ns ? due_ns : next_ns;
        link = &(*link)->next;
    }
    return next_ns;
}

int control_socket_descriptor(const struct control_socket *control)
{
    return control && !control->starved ? control->socket : -1;
}

void control_socket_forget(struct control_socket *control, const struct served *served)
{
    for (struct call *call = control ? control->calls : NULL; call; call = call->next)
        control_job_forget(&call->job, served);
}
