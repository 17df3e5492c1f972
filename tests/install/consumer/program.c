/* Calls no function of smolder's, so a linker sees no need for the library. C and C++. */
#include <stdlib.h>

/* So large that the sampler misses it with a chance of e^-128. */
enum { HELD_BYTES = 64 << 20 };

static void *volatile held;

__attribute__((noinline)) static void hold_memory(void)
{
    held = malloc(HELD_BYTES);
}

int main(void)
{
    hold_memory();
    return held ? EXIT_SUCCESS : EXIT_FAILURE;
}
