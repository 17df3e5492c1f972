/* Heaps of several shapes, chosen by the first argument. */
#include <string.h>
#include <unistd.h>

#include "tests/heap/programs/program.h"

static void wait_for_nudge(const char *stage)
{
    printf("%s\n", stage);
    fflush(stdout);
    for (int byte = 0; byte != '\n' && byte != EOF;)
        byte = getchar();
}

__attribute__((always_inline)) static inline void *inlined_helper(void)
{
    return use(malloc(3 * MIB));
}

SITE void *deep_leaf(void)
{
    return use(inlined_helper());
}

SITE void *descend(long depth)
{
    return use(depth ? descend(depth - 1) : deep_leaf());
}

SITE void *by_calloc(void)
{
    return use(calloc(10, 100));
}

SITE void *by_realloc(void *old)
{
    return use(realloc(old, 3000));
}

SITE void *resident(long size)
{
    return use(malloc((size_t)size));
}

SITE void *spike(long size)
{
    return use(malloc((size_t)size));
}

SITE void *after_the_spike(long size)
{
    return use(malloc((size_t)size));
}

static void spike_between_ticks(void)
{
    void *blocks[100];
    resident(5 * MIB);
    for (int i = 0; i < 100; i++)
        blocks[i] = spike(MIB);
    for (int i = 0; i < 100; i++)
        free(blocks[i]);
    after_the_spike(20 * MIB);
}

/* A stack of its own for each path. */
SITE void *right_turn(unsigned path, int steps);

SITE void *left_turn(unsigned path, int steps)
{
    if (!steps)
        return use(malloc(100));
    return use((path & 1 ? right_turn : left_turn)(path >> 1, steps - 1));
}

SITE void *right_turn(unsigned path, int steps)
{
    if (!steps)
        return use(malloc(100));
    return use((path & 1 ? right_turn : left_turn)(path >> 1, steps - 1));
}

SITE void many_stacks(long count)
{
    for (long path = 0; path < count; path++)
        left_turn((unsigned)path, 18);
}

SITE void leak(void)
{
    use(malloc(32 * KIB));
}

SITE void fill_cache(void)
{
    static void *cache[512];
    static unsigned next;
    free(cache[next % 512]);
    cache[next++ % 512] = use(malloc(64 * KIB));
}

SITE void churn(void)
{
    static void *window[64];
    static unsigned next;
    free(window[next % 64]);
    window[next % 64] = use(malloc(KIB + next * 7919 % (256 * KIB)));
    next++;
}

static void serve(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        leak();
        for (int i = 0; i < 20; i++) {
            fill_cache();
            churn();
        }
        usleep(5000);
    }
}

int main(int argc, char **argv)
{
    check(argc > 1);
    const char *shape = argv[1];
    long number = argc > 2 ? atol(argv[2]) : 0;
    if (strcmp(shape, "deep") == 0) {
        descend(number);
    } else if (strcmp(shape, "family") == 0) {
        by_realloc(by_calloc());
    } else if (strcmp(shape, "spike") == 0) {
        spike_between_ticks();
    } else if (strcmp(shape, "stacks") == 0) {
        many_stacks(number);
    } else if (strcmp(shape, "service") == 0) {
        serve(number);
    } else if (strcmp(shape, "stages") == 0) {
        resident(30 * MIB);
        void *block = spike(50 * MIB);
        wait_for_nudge("full");
        free(block);
        wait_for_nudge("released");
        after_the_spike(20 * MIB);
    } else {
        check(!"a known shape");
    }
    return 0;
}
