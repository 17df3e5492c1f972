/* Points in time as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "2026-01-31T12:00:00Z", "2026-01-31 13:00+01:00", "2026-01-31", "12:00" (today), or a duration
 * such as "10m" (that long before `now_ns`). Without a zone the time is local. The result is in
 * Unix nanoseconds and above 0. Context: the command only, as it reads the local time zone. */
bool moment_parse(const char *text, int64_t now_ns, int64_t *moment_ns);
