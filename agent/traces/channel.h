/* A stream, and the ways to lead it to its destination. A failure shows in the stream. */
#pragma once

#include "agent/output/stream.h"
#include "upload/upload.h"

struct channel {
    struct stream *stream; /* NULL while closed */
    /* Private. */
    struct resolver_lookup *lookup;
    int wake;
    uint16_t port;
    size_t last_backlog;
    int64_t give_up_ns;
};

/* False when out of memory. */
bool channel_open(struct channel *channel, const char *name, bool is_text);
/* `file` is a descriptor, which is taken over, or -errno. */
void channel_attach(struct channel *channel, int file);
/* `host` may be NULL. The name is looked up on a thread of its own. */
void channel_connect(struct channel *channel, const char *url, const struct upload_host *host);
/* Sends what the reader will take now. */
void channel_pump(struct channel *channel);
/* For when the last packet is written. True once all is sent, or the reader has taken nothing for
 * a few seconds; the descriptor is then closed. */
bool channel_has_drained(struct channel *channel);
void channel_close(struct channel *channel);
