/* Programs whose true figures are known. */
#include <malloc.h>

#include "tests/hazards/programs/scenario.h"

#define CHURNER(name)                          \
    NAMED void name(size_t count, size_t size) \
    {                                          \
        churn(count, size);                    \
        __asm__ volatile("# " #name);          \
    }

CHURNER(mixed_sizes)
CHURNER(tiny_blocks)
CHURNER(after_new_interval)
CHURNER(large_beat)
CHURNER(small_beat)
CHURNER(once_per_thread)
CHURNER(once_per_child)

enum { INTERVAL = 512 << 10 };

/* One call site for all sizes. */
SCENARIO(sizes_around_the_interval)
{
    static const size_t sizes[] = {16, INTERVAL, 100 * INTERVAL};
    for (int i = 0; i < 1500; i++)
        mixed_sizes(i % 3 == 2 ? i < 30 : 1, sizes[i % 3]);
    tiny_blocks(1 << 20, 64);
    restart_profiler(getenv("SMOLDER_SAMPLE_BYTES") ? 0 : INTERVAL / 2);
    after_new_interval(1000, INTERVAL / 4);
}

static void *allocate_once(void *unused)
{
    once_per_thread(1, INTERVAL / 4);
    return unused;
}

/* Each round is exactly one interval long. */
SCENARIO(fixed_rhythm)
{
    for (int i = 0; i < 1500; i++) {
        large_beat(1, INTERVAL / 8 * 7);
        small_beat(1, INTERVAL / 8);
    }
    for (int i = 0; i < 1000; i++)
        join_thread(start_thread(allocate_once, NULL));
}

/* Children with one seed would all take the sample, or none of them. */
SCENARIO(children_allocate_once)
{
    flush_profiles();
    for (int i = 0; i < 60; i++) {
        pid_t child = fork();
        if (child == 0) {
            once_per_child(1, INTERVAL / 4 * 3);
            exit(0);
        }
        CHECK(await_child(child) == 0);
    }
}

static void *reuse_addresses(void *unused)
{
    for (size_t i = 0; i < 20000; i++) {
        void *block = malloc(3000), *fence = malloc(2000);
        free(realloc(block, 4000 + i));
        free(fence);
    }
    return unused;
}

NAMED void *survives_failed_realloc(void)
{
    static volatile size_t too_much = SIZE_MAX / 2;
    void *block = malloc(MARK_BYTES), *larger = realloc(block, too_much);
    return larger ? larger : block;
}

SCENARIO(threads_reuse_addresses)
{
    static void *volatile kept;
    CHECK(kept = survives_failed_realloc());
    CHECK(mallopt(M_ARENA_MAX, 1));
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = start_thread(reuse_addresses, NULL);
    for (int i = 0; i < 4; i++)
        join_thread(threads[i]);
}

static void *long_lived(void *unused)
{
    burn(300);
    return unused;
}

static void *short_lived(void *unused)
{
    burn(10);
    return unused;
}

SCENARIO(long_and_short_threads)
{
    pthread_t thread = start_thread(long_lived, NULL);
    for (int i = 0; i < 30; i++)
        join_thread(start_thread(short_lived, NULL));
    join_thread(thread);
}

NAMED void *in_each_window(void)
{
    return malloc(MARK_BYTES);
}

/* Each window allocates one block and holds one. */
SCENARIO(several_windows)
{
    static void *held;
    for (int i = 0; i < 4; i++) {
        free(held);
        held = in_each_window();
        flush_profiles();
    }
}
