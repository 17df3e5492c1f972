/* Carries a trace's packets to a file, pipe or socket without waiting for the reader.
 *
 * A trace cannot skip a packet, so the first failure ends the stream for good: the owner reports
 * stream_error once. A file then ends at its last whole packet. No call raises SIGPIPE or SIGXFSZ.
 * Context: one thread at a time. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

#include "config/error.h"

struct stream;

struct stream_options {
    size_t buffer_limit; /* bytes that may wait for the reader; 0 selects 16 MiB */
    /* Optional; called around the look-up of a host's name. */
    void (*gate_enter)(void *context);
    void (*gate_leave)(void *context);
    void *context;
};

/* `destination` is tcp://host:port or a file, which is emptied unless another stream is writing to
 * it. Waits only for the look-up of a name; a refused connection may show later. NULL on failure.
 */
struct stream *stream_open(const char *destination, const struct stream_options *options,
                           struct error *error);
/* Takes over `descriptor`, even on failure, and leaves its flags as they are: the program may
 * share them. `name` is for messages. */
struct stream *stream_adopt(int descriptor, const char *name, const struct stream_options *options,
                            struct error *error);
/* Drops what has not been sent. */
void stream_destroy(struct stream *stream);

/* These return false once the stream has failed. After an overflow, pump and finish still send the
 * packets from before it. */
bool stream_write(struct stream *stream, const void *packet, size_t size);
/* Sends what the reader will take now. */
bool stream_pump(struct stream *stream);
/* Sends the rest, until `deadline` on the monotonic clock at most, and closes. */
bool stream_finish(struct stream *stream, int64_t deadline);
/* Ends it for a cause of the writer's. Always false. */
bool stream_fail(struct stream *stream, const char *cause);

/* What to poll for before the next pump. The descriptor is -1 when nothing waits. */
struct pollfd stream_pollfd(const struct stream *stream);
/* "DESTINATION: cause", or NULL. */
const char *stream_error(const struct stream *stream);
