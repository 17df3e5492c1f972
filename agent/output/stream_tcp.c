#include "agent/output/stream_tcp.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* "host:port" or "[::1]:port", and perhaps a slash. */
static bool split_address(const char *address, char host[NI_MAXHOST], char port[NI_MAXSERV])
{
    const char *colon = strrchr(address, ':');
    if (!colon)
        return false;
    size_t host_length = (size_t)(colon - address), digits = strspn(colon + 1, "0123456789");
    if (host_length > 2 && address[0] == '[' && colon[-1] == ']') {
        address++;
        host_length -= 2;
    } else if (strcspn(address, ":[]/") < host_length) {
        return false;
    }
    const char *rest = colon + 1 + digits;
    if (host_length == 0 || host_length >= NI_MAXHOST || digits > 5 ||
        (*rest && strcmp(rest, "/") != 0))
        return false;
    *(char *)mempcpy(host, address, host_length) = '\0';
    *(char *)mempcpy(port, colon + 1, digits) = '\0';
    long number = strtol(port, NULL, 10);
    return number >= 1 && number <= UINT16_MAX;
}

bool stream_tcp_look_up(struct stream_tcp *tcp, const char *url,
                        const struct stream_options *options, struct error *error)
{
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (!split_address(url + strlen(STREAM_TCP_SCHEME), host, port))
        return error_set(error, "%s: expected a host and a port, as in tcp://localhost:9000", url);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    if (options->gate_enter)
        options->gate_enter(options->context);
    int result = getaddrinfo(host, port, &hints, &addresses);
    if (result != 0) /* gai_strerror takes a lock too */
        error_set(error, "%s: cannot find the host: %s", url, gai_strerror(result));
    if (options->gate_leave)
        options->gate_leave(options->context);
    if (result == 0)
        *tcp = (struct stream_tcp){addresses, addresses};
    return result == 0;
}

static int progress(int descriptor)
{
    if (poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, 0) <= 0)
        return EINPROGRESS;
    int cause;
    socklen_t size = sizeof cause;
    return getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &cause, &size) == 0 ? cause : errno;
}

static int start(const struct addrinfo *address, int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*descriptor < 0)
        return errno;
    if (connect(*descriptor, address->ai_addr, address->ai_addrlen) == 0)
        return 0;
    return errno == EINPROGRESS ? progress(*descriptor) : errno;
}

int stream_tcp_connect(struct stream_tcp *tcp, int *descriptor)
{
    int result = *descriptor >= 0 ? progress(*descriptor) : EDESTADDRREQ;
    for (; result != 0 && result != EINPROGRESS && tcp->next; tcp->next = tcp->next->ai_next)
        result = start(tcp->next, descriptor);
    if (result != EINPROGRESS)
        stream_tcp_clear(tcp);
    return result;
}

void stream_tcp_clear(struct stream_tcp *tcp)
{
    if (tcp->addresses)
        freeaddrinfo(tcp->addresses);
    *tcp = (struct stream_tcp){0};
}
