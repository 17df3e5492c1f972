/* Looks a name up on a thread of its own, which can be left behind if it hangs. libcurl's own
 * resolver thread would run outside the host's gate, and is waited for at cleanup. */
#pragma once

#include <netdb.h>

#include "upload/upload.h"

enum { RESOLVER_ADDRESSES_SIZE = 512 };

/* The seam for tests. Both NULL: getaddrinfo and freeaddrinfo. */
struct resolver {
    int (*find)(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **list);
    void (*release)(struct addrinfo *list);
};

struct resolver_answer {
    char addresses[RESOLVER_ADDRESSES_SIZE]; /* "10.0.0.1,[::1]"; empty on failure */
    const char *failure;                     /* static text */
};

struct resolver_lookup;

/* Writes to the eventfd `wake` when the answer is in. NULL if no thread can be started. */
struct resolver_lookup *resolver_start(const struct resolver *resolver,
                                       const struct upload_host *host, const char *name, int wake);
/* False while the lookup is running. */
bool resolver_poll(struct resolver_lookup *lookup, struct resolver_answer *answer);
/* Never waits for the answer. Afterwards `wake` may be closed. Accepts NULL. */
void resolver_close(struct resolver_lookup *lookup);
