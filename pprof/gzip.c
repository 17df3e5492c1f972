#include "pprof/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#define ZLIB_CONST
#include <zlib.h>

#include "pprof/causes.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8, FIRST_CAPACITY = 64 * 1024 };

uint8_t *gzip_pack(const uint8_t *data, size_t size, size_t *packed_size)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (size > INT_MAX || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                                       Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    stream.avail_out = (uInt)deflateBound(&stream, size);
    uint8_t *packed = stream.next_out = malloc(stream.avail_out);
    bool ok = packed && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    deflateEnd(&stream);
    if (!ok) {
        free(packed);
        return NULL;
    }
    /* The result may wait in a queue that counts only its size. */
    *packed_size = stream.total_out;
    uint8_t *trimmed = realloc(packed, *packed_size);
    return trimmed ? trimmed : packed;
}

bool gzip_is_packed(const uint8_t *data, size_t size)
{
    return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

static const char *inflate_members(z_stream *stream, const uint8_t *end, size_t limit,
                                   uint8_t **out, size_t *out_size)
{
    for (size_t capacity = 0; *out_size < limit;) {
        if (*out_size == capacity) {
            capacity = MIN(MAX(capacity * 2, FIRST_CAPACITY), limit);
            uint8_t *grown = realloc(*out, capacity);
            if (!grown)
                return CAUSE_NO_MEMORY;
            *out = grown;
        }
        stream->avail_in = (uInt)MIN((size_t)(end - stream->next_in), UINT_MAX);
        stream->next_out = *out + *out_size;
        stream->avail_out = (uInt)MIN(capacity - *out_size, UINT_MAX);
        int result = inflate(stream, Z_NO_FLUSH);
        *out_size = (size_t)(stream->next_out - *out);
        if (result == Z_STREAM_END) {
            if (stream->next_in == end)
                break;
            if (!gzip_is_packed(stream->next_in, (size_t)(end - stream->next_in)))
                return CAUSE_CORRUPT("other bytes follow the gzip data");
            inflateReset(stream);
        } else if (result != Z_OK) {
            return result == Z_BUF_ERROR   ? CAUSE_CUT
                   : result == Z_MEM_ERROR ? CAUSE_NO_MEMORY
                                           : CAUSE_CORRUPT("the gzip data is damaged");
        }
    }
    return NULL;
}

const char *gzip_unpack(const uint8_t *data, size_t size, size_t limit, uint8_t **out,
                        size_t *out_size)
{
    *out = NULL;
    *out_size = 0;
    z_stream stream = {.next_in = data};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return CAUSE_NO_MEMORY;
    const char *cause = inflate_members(&stream, data + size, limit, out, out_size);
    inflateEnd(&stream);
    return cause;
}
