/* Whatever decodes must also encode and fold, to something that decodes with the same totals. */
#include <stdlib.h>

#include "pprof/fold.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool adds_up_plainly(const struct profile *profile, size_t column)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (profile_sample(profile, i).values[column] < 0)
            return false;
    }
    return true;
}

static void check_copy(const struct profile *profile, struct profile_bytes bytes, size_t samples)
{
    if (!bytes.data)
        return;
    const char *cause;
    struct profile *copy = profile_decode(bytes.data, bytes.size, bytes.unpacked_size, &cause);
    if (!copy || copy->samples.count > samples)
        abort();
    for (size_t column = 0; column < profile->type_count; column++) {
        if (adds_up_plainly(profile, column) &&
            profile_total(copy, column) != profile_total(profile, column))
            abort();
    }
    profile_destroy(copy);
    free(bytes.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *cause = NULL;
    struct profile *profile = profile_decode(data, size, 1 << 20, &cause);
    if (!profile) {
        if (!cause)
            abort();
        return 0;
    }
    struct profile_bytes bytes;
    struct fold_limits limits = {1 + size % 7, size, 1 + size % 11};
    size_t folded;
    if (!profile_encode(profile, &bytes))
        abort();
    check_copy(profile, bytes, profile->samples.count);
    if (!profile_encode_within(profile, UINT32_MAX, &limits, &bytes, &folded))
        abort();
    check_copy(profile, bytes, limits.samples);
    profile_destroy(profile);
    return 0;
}
