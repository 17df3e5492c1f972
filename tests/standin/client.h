/* Talks to Pyroscope, or to the stand-in, with no proxy. Failures fail the test. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct client_reply {
    long status;
    const char *body;
};

/* `headers` is a NULL-terminated list. */
struct client_reply client_post(const char *url, const char *const *headers, const void *body,
                                size_t size);

struct client_totals {
    int64_t total;
    int64_t function; /* of the stacks through it, each once even if it recurses */
};

/* Asks SelectMergeStacktraces for the past hour. `selector` is like {service_name="demo"}, and
 * `function` may be NULL. */
struct client_totals client_select(const char *base_url, const char *type, const char *selector,
                                   const char *function);
