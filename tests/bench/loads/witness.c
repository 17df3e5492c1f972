/* Preloaded with and without a profiler alike. At exit, appends to the file BENCH_WITNESS the
 * number of heap samples that smolder or tcmalloc took in this process. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "instrument/include/smolder.h"

/* tcmalloc keeps no count. It calls this through its PLT when a gap runs out, and samples the
 * allocation if the answer is false. */
#define TCMALLOC_SLOW_PATH "_ZN8tcmalloc7Sampler20RecordAllocationSlowEm"
bool tcmalloc_slow_path(void *sampler, size_t size) __asm__(TCMALLOC_SLOW_PATH);

static _Atomic uint64_t tcmalloc_samples;
static char path[4096];

bool tcmalloc_slow_path(void *sampler, size_t size)
{
    static bool (*next)(void *, size_t); /* set by the first allocation, before any thread */
    if (!next)
        next = dlsym(RTLD_NEXT, TCMALLOC_SLOW_PATH);
    bool skipped = next(sampler, size);
    if (!skipped)
        tcmalloc_samples++;
    return skipped;
}

/* Servers overwrite their environment to set a title. */
__attribute__((constructor)) static void remember_path(void)
{
    const char *value = getenv("BENCH_WITNESS");
    snprintf(path, sizeof path, "%s", value ? value : "");
}

__attribute__((destructor)) static void testify(void)
{
    struct smolder_stats stats = {.size = sizeof stats};
    enum smolder_status (*get_stats)(struct smolder_stats *) =
        dlsym(RTLD_DEFAULT, "smolder_get_stats");
    if (get_stats)
        get_stats(&stats);
    FILE *file = fopen(path, "ae");
    if (!file)
        return;
    fprintf(file, "%" PRIu64 "\n", stats.heap_samples + tcmalloc_samples);
    fclose(file);
}
