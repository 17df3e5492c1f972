/* PYROSCOPE_SERVER_ADDRESS. */
#include <stdio.h>

#include "config/compound.h"
#include "config/destination.h"
#include "config/table.h"

/* Removes and returns "scheme://", which is empty if there is none. */
static struct slice take_scheme(struct slice *text)
{
    struct slice name = {text->start, slice_find(*text, ":")}, rest = {name.end, text->end};
    if (slice_made_of(name, "+") && slice_take_prefix(&rest, "://"))
        *text = rest;
    return (struct slice){name.start, text->start};
}

char *url_mask(char *out, size_t size, struct slice text)
{
    struct slice scheme = take_scheme(&text);
    const char *at = slice_find_last(text, '@'), *query = slice_find(text, "?#");
    const char *host = at ? at : text.start;
    /* An @ after a ? is either in the query or ends a password that holds the ?. */
    if (query < host)
        host = query;
    snprintf(out, size, "%.*s%s%.*s%s", (int)slice_length(scheme), scheme.start, at ? "***" : "",
             (int)(query - host), host, query < text.end ? "?***" : "");
    return out;
}

static bool percent_decode(struct slice text, char *out, size_t size)
{
    size_t used = 0;
    while (!slice_empty(text) && used + 1 < size) {
        char byte = *text.start++;
        if (byte == '%' && slice_length(text) >= 2) {
            int high = ascii_hex(text.start[0]), low = ascii_hex(text.start[1]);
            if (high >= 0 && low >= 0) {
                byte = (char)(high * 16 + low);
                text.start += 2;
            }
        }
        out[used++] = byte;
    }
    out[used] = '\0';
    return slice_empty(text) && !slice_has_control((struct slice){out, out + used});
}

static bool take_credential(struct settings *settings, const struct setting *row, bool *from_url,
                            struct slice text)
{
    char *member = (char *)settings + row->offset;
    uint8_t *source = &settings->sources[setting_index(row)];
    uint8_t url_source = settings->sources[setting_index(SETTING_OF(server))];
    if (*from_url) { /* it was meant for the previous server */
        memset(member, 0, row->size);
        *source = SETTING_FROM_DEFAULT;
    }
    *from_url = !slice_empty(text) && (!member[0] || *source < url_source);
    if (!*from_url)
        return true;
    *source = url_source;
    return percent_decode(text, member, row->size);
}

static bool take_credentials(struct settings *settings, struct slice info)
{
    struct slice user = slice_split(&info, ":");
    return take_credential(settings, SETTING_OF(basic_auth_user), &settings->user_from_url, user) &&
           take_credential(settings, SETTING_OF(basic_auth_password), &settings->password_from_url,
                           info) &&
           !strchr(settings->basic_auth_user, ':');
}

bool url_parse(struct settings *settings, struct slice text, struct error *why)
{
    struct slice scheme = take_scheme(&text);
    if (!slice_empty(scheme) && !slice_is_any(scheme, "http://|https://"))
        return error_set(why, "is neither an http nor an https URL");
    if (slice_has_control(text))
        return error_set(why, "has a line break or control character");
    struct slice authority = {text.start, slice_find(text, "/?#")};
    struct slice path = {authority.end, text.end};
    if (slice_find(path, "@") < path.end)
        return error_set(why, "has an @ after the host (in a password, write / ? and # as "
                              "%%2F %%3F and %%23)");
    if (slice_find(path, "?#") < path.end)
        return error_set(why, "has a query or a fragment, which a base URL cannot have");
    if (!slice_made_of(path, "/-._~%!$&'()*+,;=:"))
        return error_set(why,
                         "has a space or another character in its path that needs a %% escape");

    const char *at = slice_find_last(authority, '@');
    struct slice info = {authority.start, at ? at : authority.start};
    authority.start = at ? at + 1 : authority.start;
    struct destination_address address;
    if (!destination_split_address(authority, &address) || !address.host[0] ||
        (address.has_port && address.port == 0) ||
        (slice_empty(scheme) && slice_is_any(slice_of(address.host), "http|https")))
        return error_set(why, "has a bad host or port");
    if (!take_credentials(settings, info))
        return error_set(why, "has a user or password that is too long or has a bad character");

    while (slice_take_suffix(&path, "/") || slice_take_suffix(&path, "/push.v1.PusherService/Push"))
        continue;
    /* Grafana Cloud speaks only https, and a first try in the clear would expose the password. */
    struct slice host = slice_of(address.host);
    bool secure = slice_empty(scheme)
                      ? address.port == 443 || slice_take_suffix(&host, ".grafana.net")
                      : slice_is(scheme, "https://");
    int length =
        snprintf(settings->server, sizeof settings->server, "%s://%.*s", secure ? "https" : "http",
                 (int)(path.end - authority.start), authority.start);
    return (size_t)length < sizeof settings->server ||
           error_set(why, "is longer than %zu bytes", sizeof settings->server - 1);
}
