/* The server's own words, made fit for a log line. */
#pragma once

#include <curl/curl.h>

enum { REPLY_KEPT_BYTES = 1024, REPLY_QUOTE_SIZE = 240 };

/* Takes the message of a JSON error, the title of a page or else the text itself; hides
 * `secrets`, and pieces of them; escapes it and cuts it. Reads REPLY_KEPT_BYTES at most. */
void reply_quote(char out[REPLY_QUOTE_SIZE], const char *body, const struct curl_slist *secrets);
