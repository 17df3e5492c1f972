/* Frees its block only in its destructor. */
#include "tests/heap/programs/program.h"

__attribute__((visibility("default"))) void library_hold(void);

static void *held;

void library_hold(void)
{
    held = use(malloc(32 * MIB));
}

__attribute__((destructor)) static void release(void)
{
    free(held);
}
