#include "agent/client/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/client/descriptors.h"
#include "agent/client/segment_view.h"
#include "base/clock.h"

enum {
    /* In a burst, any number of programs may lose the processor between connect and send. */
    MAX_WAITING = 2048,
    KERNEL_MAX_DESCRIPTORS = 253, /* of one packet */
    /* New connections leave these to messages, and messages leave the last to our own files. */
    SPARED_BY_CONNECTIONS = 48,
    SPARED_BY_MESSAGES = 16,
};

#define PATIENCE_NS (5 * NS_PER_SECOND)
#define ABSENCE_NS NS_PER_SECOND

/* One that owes us a packet. */
struct connection {
    TAILQ_ENTRY(connection) link;
    int socket;
    unsigned packets;
    int64_t since_ns;
};

struct listener {
    int socket, events;
    bool starved; /* of descriptors: polling would spin */
    char name[sizeof(struct sockaddr_un)];
    struct sockaddr_un address;
    struct stat file;
    char token[32];
    bool has_token;
    TAILQ_HEAD(, connection) waiting; /* oldest first */
    size_t waiting_count;
    struct connection *current; /* is read until it has no more */
    struct doors doors;

    /* Since the backlog was last empty: */
    unsigned accepted;
    bool may_have_missed;
    int64_t looked_ns;
    uint64_t overflows;
};

static bool remove_stale_socket(const struct sockaddr_un *address, socklen_t length,
                                struct error *error)
{
    struct stat file;
    const char *path = address->sun_path;
    if (!path[0] || lstat(path, &file) != 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return error_set(error, "cannot listen on %s: it exists and is no socket", path);
    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool stale = probe >= 0 && connect(probe, (const struct sockaddr *)address, length) != 0 &&
                 errno == ECONNREFUSED;
    if (probe >= 0)
        close(probe);
    if (!stale)
        return error_set(error, "cannot listen on %s: another process listens there", path);
    return unlink(path) == 0 ||
           error_set(error, "cannot replace the old socket %s: %s", path, strerrordesc_np(errno));
}

static bool start_listening(struct listener *listener, const char *path, struct error *error)
{
    socklen_t length = message_address(&listener->address, path);
    if (!length)
        return error_set(error, "cannot listen on %s: a socket's path has at most %zu bytes", path,
                         sizeof listener->address.sun_path - 1);
    if (!remove_stale_socket(&listener->address, length, error))
        return false;
    listener->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Programs run as other users; the folder's mode says who may connect. */
    if (listener->socket < 0 ||
        bind(listener->socket, (const struct sockaddr *)&listener->address, length) != 0 ||
        (path[0] != '@' && (chmod(path, 0666) != 0 || stat(path, &listener->file) != 0)) ||
        listen(listener->socket, MESSAGE_BACKLOG) != 0)
        return error_set(error, "cannot listen on %s: %s", path, strerrordesc_np(errno));
    return true;
}

struct listener *listener_open(const char *path, const char *token, struct error *error)
{
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        error_set(error, "out of memory");
        return NULL;
    }
    listener->socket = listener->events = -1;
    TAILQ_INIT(&listener->waiting);
    memcpy(listener->name, path, strnlen(path, sizeof listener->name - 1));
    listener->has_token = token;
    if (token)
        memcpy(listener->token, token, strnlen(token, sizeof listener->token));
    if (start_listening(listener, path, error))
        return listener;
    listener_close(listener);
    return NULL;
}

void delivery_close(struct delivery *delivery)
{
    while (delivery->descriptor_count)
        descriptor_close(delivery->descriptors[--delivery->descriptor_count]);
}

static void stop_waiting(struct listener *listener, struct connection *connection)
{
    int unread = 0;
    epoll_ctl(listener->events, EPOLL_CTL_DEL, connection->socket, NULL);
    shutdown(connection->socket, SHUT_RD);
    /* Closing it closes the descriptors in its unread packets. */
    if (ioctl(connection->socket, FIONREAD, &unread) != 0 || unread)
        descriptor_close(connection->socket);
    else
        close(connection->socket);
    if (listener->current == connection)
        listener->current = NULL;
    TAILQ_REMOVE(&listener->waiting, connection, link);
    listener->waiting_count--;
    free(connection);
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    struct stat now;
    if (listener->file.st_ino && stat(listener->address.sun_path, &now) == 0 &&
        now.st_ino == listener->file.st_ino && now.st_dev == listener->file.st_dev)
        unlink(listener->address.sun_path);
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE. */
    while (listener->waiting_count)
        stop_waiting(listener, TAILQ_FIRST(&listener->waiting));
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    doors_review(&listener->doors, listener->events, NULL, NULL);
    if (listener->events >= 0)
        close(listener->events);
    if (listener->socket >= 0)
        close(listener->socket);
    free(listener);
}

int listener_socket(const struct listener *listener)
{
    return listener->socket;
}

const char *listener_name(const struct listener *listener)
{
    return listener->name;
}

static const char *problem_of(const struct listener *listener, const struct message *message,
                              ssize_t size, int flags)
{
    if (size < (ssize_t)offsetof(struct message, kind) || message->magic != SEGMENT_MAGIC)
        return "it does not speak smolder's protocol";
    if (!version_is_known(message->version))
        return "its library has another version of the protocol; use an agent at least as new as "
               "the library";
    if (size != sizeof *message || (flags & MSG_TRUNC))
        return "its message has the wrong size";
    if (listener->has_token && memcmp(message->token, listener->token, sizeof message->token) != 0)
        return "it was not started by this launcher";
    if (flags & MSG_CTRUNC)
        return "it sent too many descriptors, or we have none left; see ulimit -n";
    return NULL;
}

/* The size of the message, 0 if the sender left without one, or -1 if it has yet to come. */
static ssize_t read_message(const struct listener *listener, struct connection *connection,
                            struct delivery *delivery)
{
    union {
        struct cmsghdr header;
        char room[CMSG_LEN(KERNEL_MAX_DESCRIPTORS *
                           sizeof(int))]; /* so that the kernel closes none */
    } rights;
    *delivery = (struct delivery){0};
    struct iovec body = {&delivery->message, sizeof delivery->message};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights.room};
    ssize_t size = recvmsg(connection->socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? -1 : 0;
    struct cmsghdr *header = CMSG_FIRSTHDR(&packet);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        for (size_t at = 0; at < header->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
            int descriptor;
            memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
            if (delivery->descriptor_count < MESSAGE_MAX_DESCRIPTORS) {
                delivery->descriptors[delivery->descriptor_count++] = descriptor;
            } else {
                descriptor_close(descriptor);
                packet.msg_flags |= MSG_CTRUNC;
            }
        }
    }
    delivery->problem = problem_of(listener, &delivery->message, size, packet.msg_flags);
    if (!delivery->problem && ++connection->packets > MESSAGE_MAX_PER_CONNECTION)
        delivery->problem = "it sent too many messages on one connection";
    if (delivery->problem)
        delivery_close(delivery);
    else if ((delivery->message.kind & ~(uint32_t)MESSAGE_MORE) == MESSAGE_SEGMENT)
        delivery->sender = peer_of_socket(connection->socket);
    return size;
}

/* True if another packet follows. */
static bool take_more_bit(struct delivery *delivery)
{
    struct message *message = &delivery->message;
    if (delivery->problem || message->version == VERSION_FIXED_LAYOUT ||
        !(message->kind & MESSAGE_MORE))
        return false;
    message->kind &= ~(uint32_t)MESSAGE_MORE;
    return true;
}

static bool watch(struct listener *listener, int socket, struct connection *connection)
{
    struct epoll_event event = {EPOLLIN, {.ptr = connection}};
    return epoll_ctl(listener->events, EPOLL_CTL_ADD, socket, &event) == 0;
}

/* Not at the start, since the launcher listens before it forks its agent. */
static bool have_events(struct listener *listener)
{
    if (listener->events < 0 && (listener->events = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        !watch(listener, listener->socket, NULL)) {
        close(listener->events);
        listener->events = -1;
    }
    return listener->events >= 0;
}

/* A descriptor that finds no room is lost, while one that stays in the socket is not. */
static bool has_room(struct listener *listener, unsigned spared)
{
    int lowest = fcntl(listener->socket, F_DUPFD_CLOEXEC, 0);
    if (lowest >= 0)
        close(lowest);
    /* Clients' files in /proc may fill half of a tiny limit, and must not keep others out. */
    uint64_t third = descriptors_limit() / 3;
    listener->starved =
        lowest < 0 || descriptor_is_among_last(lowest, spared < third ? spared : (unsigned)third);
    return !listener->starved;
}

/* A program finishes with one connection before it makes the next, and epoll lists them in the
 * order in which they became readable. So its messages stay in order. */
static struct connection *next_readable(struct listener *listener)
{
    struct epoll_event event;
    for (size_t tries = 2 + listener->doors.count;
         tries && epoll_wait(listener->events, &event, 1, 0) == 1; tries--) {
        if (event.data.ptr)
            return event.data.ptr;
    }
    return NULL;
}

static bool receive_from_waiting(struct listener *listener, struct delivery *delivery)
{
    while (listener->current || (listener->current = next_readable(listener))) {
        if (!has_room(listener, SPARED_BY_MESSAGES))
            return false;
        ssize_t size = read_message(listener, listener->current, delivery);
        if (size > 0 && delivery->message.kind == MESSAGE_DOOR && delivery->descriptor_count == 1)
            delivery->problem = doors_add(
                &listener->doors, listener->events, listener->current->socket,
                delivery->descriptors[--delivery->descriptor_count], delivery->message.argument);
        if (size < 0)
            listener->current = NULL;
        else if (size == 0 || !take_more_bit(delivery))
            stop_waiting(listener, listener->current);
        if (size > 0) {
            listener->may_have_missed |= delivery->message.version == VERSION_FIXED_LAYOUT;
            return true;
        }
    }
    return false;
}

static void note_empty_backlog(struct listener *listener)
{
    listener->overflows += listener->accepted >= MESSAGE_BACKLOG && listener->may_have_missed;
    listener->accepted = 0;
    listener->may_have_missed = false;
}

/* Even an accept that finds nobody makes a socket first, and that would be most of an idle turn. */
static bool has_event(const struct listener *listener)
{
    return poll(&(struct pollfd){.fd = listener->events, .events = POLLIN}, 1, 0) != 0;
}

static bool accept_one(struct listener *listener, int64_t now_ns)
{
    struct connection *oldest;
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE. */
    while ((oldest = TAILQ_FIRST(&listener->waiting)) &&
           (listener->waiting_count == MAX_WAITING || now_ns - oldest->since_ns > PATIENCE_NS))
        stop_waiting(listener, oldest);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    if (!has_event(listener)) {
        note_empty_backlog(listener);
        return false;
    }
    if (!has_room(listener, SPARED_BY_CONNECTIONS))
        return false;
    int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && errno == EAGAIN)
        socket = doors_accept(&listener->doors);
    if (socket < 0) {
        if (!(listener->starved = errno != EAGAIN))
            note_empty_backlog(listener);
        return false;
    }
    struct connection *connection = malloc(sizeof *connection);
    if (!connection || !watch(listener, socket, connection)) {
        descriptor_close(socket);
        free(connection);
        return true;
    }
    *connection = (struct connection){.socket = socket, .since_ns = now_ns};
    TAILQ_INSERT_TAIL(&listener->waiting, connection, link);
    listener->waiting_count++;
    listener->accepted++;
    return true;
}

bool listener_receive(struct listener *listener, struct delivery *delivery)
{
    int64_t now_ns = clock_monotonic();
    listener->may_have_missed |= listener->looked_ns && now_ns - listener->looked_ns > ABSENCE_NS;
    listener->looked_ns = now_ns;
    if ((listener->starved = !have_events(listener)))
        return false;
    for (int accepted = 0; !receive_from_waiting(listener, delivery); accepted++) {
        if (listener->starved || accepted > 2 * MESSAGE_BACKLOG || !accept_one(listener, now_ns))
            return false;
    }
    return true;
}

void listener_review_doors(struct listener *listener, run_test *is_going_on, void *context)
{
    doors_review(&listener->doors, listener->events, is_going_on, context);
}

int listener_descriptor(const struct listener *listener)
{
    return listener->events;
}

bool listener_is_starved(const struct listener *listener)
{
    return listener->starved;
}

uint64_t listener_overflows(const struct listener *listener)
{
    return listener->overflows;
}
