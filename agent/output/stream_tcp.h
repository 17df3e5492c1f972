/* Connects to tcp://host:port without waiting, trying each of the host's addresses in turn. */
#pragma once

#include "agent/output/stream.h"

#define STREAM_TCP_SCHEME "tcp://"

struct stream_tcp {
    struct addrinfo *addresses; /* NULL unless connecting */
    const struct addrinfo *next;
};

bool stream_tcp_look_up(struct stream_tcp *tcp, const char *url,
                        const struct stream_options *options, struct error *error);
/* Starts or goes on with `*descriptor`, which is -1 at first. Returns 0 once connected,
 * EINPROGRESS, or the errno value of the last address. */
int stream_tcp_connect(struct stream_tcp *tcp, int *descriptor);
void stream_tcp_clear(struct stream_tcp *tcp);
