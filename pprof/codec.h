/* pprof's wire format. */
#pragma once

#include "pprof/profile.h"

struct profile_bytes {
    uint8_t *data; /* the caller frees it */
    size_t size;
    size_t unpacked_size;
};

/* Gzipped, and without what no sample refers to. A function named "other" becomes "other()", as
 * Pyroscope cuts stacks at that name. A mapping whose frames are offsets is marked as one that
 * pprof should symbolize. False when out of memory or when the profile has `failed`. */
bool profile_encode(const struct profile *profile, struct profile_bytes *out);
/* Whether the profile has a function that would be renamed. */
bool profile_encode_renames(const struct profile *profile);

/* Reads any valid pprof, gzipped or not. A location with no line gets one, named
 * module+0xADDRESS. On failure returns NULL and sets `*cause` to static text that completes
 * "FILE ...", such as "is cut short". */
struct profile *profile_decode(const void *data, size_t size, size_t max_unpacked_size,
                               const char **cause);
