/* Sends request bodies through libcurl, several at a time, and tells what became of each.
 * Context: one thread at a time, with SIGPIPE blocked or ignored, unless a function says
 * otherwise. Each function takes the host's gate as it needs to. */
#pragma once

#include "upload/outcome.h"
#include "upload/resolver.h"

enum { TRANSPORT_SLOTS = 8 };

struct transport_options {
    struct upload_host host;
    struct resolver resolver;
    int64_t address_lifetime_ns; /* after this the name is looked up again */
};

struct transport;

struct transport *transport_create(const struct settings *settings,
                                   const struct transport_options *options, struct error *error);
/* Abandons requests in flight. Accepts NULL. */
void transport_destroy(struct transport *transport);
const struct route *transport_route(const struct transport *transport);

/* Fewer than TRANSPORT_SLOTS may be in flight. `body` is borrowed until transport_collect returns
 * `tag`, which is not NULL. */
void transport_send(struct transport *transport, const void *body, size_t size, void *tag);
/* Moves requests along. Returns when one may have ended, when woken or at `until_ns`
 * (monotonic; INT64_MAX for never). */
void transport_wait(struct transport *transport, int64_t until_ns);
/* The tag of a request that has ended, or NULL. */
void *transport_collect(struct transport *transport, struct outcome *outcome);
/* Ends a transport_wait. Context: any thread with the same descriptor table. */
void transport_wake(struct transport *transport);
