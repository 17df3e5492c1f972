/* The body of a Push request. */
#pragma once

#include "upload/upload.h"

struct request {
    uint8_t *body; /* the caller frees it; NULL when out of memory */
    size_t size;
    size_t labels_left_out;
};

/* Labels that would get the profile rejected are mended where that keeps their meaning (bad
 * characters, excess length) and otherwise left out (reserved, repeated, too many). */
struct request request_encode(const struct upload_profile *profile);
