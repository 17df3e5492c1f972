/* Whole buffers through zlib. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller frees the result. NULL when out of memory. */
uint8_t *gzip_pack(const uint8_t *data, size_t size, size_t *packed_size);

bool gzip_is_packed(const uint8_t *data, size_t size);
/* Unpacks the first `limit` bytes at most into `*out`, which the caller frees even on failure.
 * Returns NULL, or the cause of the failure. */
const char *gzip_unpack(const uint8_t *data, size_t size, size_t limit, uint8_t **out,
                        size_t *out_size);
