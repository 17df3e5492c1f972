/* Where requests go: straight to the server, or through a proxy. */
#pragma once

#include "config/settings.h"

#define ROUTE_PUSH_PATH "/push.v1.PusherService/Push"

struct route {
    char server[sizeof((struct settings *)0)->server];
    /* Empty without a proxy. It holds no credentials, so messages may show it. */
    char proxy[320];
    char proxy_user[256], proxy_password[1024];
    /* What we connect to: the proxy if there is one. An IPv6 address has no brackets. */
    char host[256];
    long port;
    bool host_is_address;
};

bool route_plan(struct route *route, const struct settings *settings, struct error *error);

/* Whether the list covers `host`: "*", a domain or a parent of it, an address or a CIDR block. */
bool route_bypasses_proxy(const char *no_proxy, const char *host, long port);
