/* A program with its allocator linked in, where no preloaded library gets the calls. */
#include <dlfcn.h>

#include "tests/hazards/programs/scenario.h"

void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return __libc_malloc(size);
}

SCENARIO(allocates_unseen)
{
    void (*report)(const void *, const void *, size_t) =
        dlsym(RTLD_DEFAULT, "smolder_external_alloc");
    void *block = malloc(MARK_BYTES);
    if (report)
        report(NULL, block, MARK_BYTES);
    free(block);
}
