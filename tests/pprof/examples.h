/* Profiles to test with, and their contents as text. */
#pragma once

#include "pprof/codec.h"

/* With the columns alloc_space and inuse_space. */
struct profile *example_empty(void);
/* `stack` is like "main;parse;grow" and `labels` like "span_id=1,user=ann". Either may be "". */
void example_add(struct profile *profile, const char *stack, const char *labels, int64_t allocated,
                 int64_t in_use);
/* Has mappings, inlined frames, labels, spans and zeros. Not checked for `failed`. */
struct profile *example_random(uint64_t seed, size_t samples);

/* Decodes and frees the bytes. */
struct profile *example_decode(struct profile_bytes bytes);
/* A sorted line for each sample, such as "main;grow user=ann 100 0". With `detail`, also every
 * field of the header, locations, mappings and functions. */
const char *example_text(const struct profile *profile, bool detail);
