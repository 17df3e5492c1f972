/* A program that walks its stacks with the libunwind that smolder loads. */
#include <libunwind.h>
#include <time.h>

#include "tests/hazards/programs/scenario.h"

enum { WALKERS = 3, WALKS = 5000 };

NAMED void walk(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_getcontext(&context);
    CHECK(unw_init_local(&cursor, &context) == 0);
    int frames = 0;
    while (unw_step(&cursor) > 0)
        frames++;
    CHECK(frames >= 2);
}

/* In an emulator, all the walks would take minutes. A second brings ticks enough. */
static void *walk_often(void *unused)
{
    struct timespec used = {0};
    for (int i = 0; i < WALKS && !used.tv_sec; i++) {
        walk();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return unused;
}

SCENARIO(walks_with_the_same_libunwind)
{
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);
    pthread_t threads[WALKERS];
    for (size_t i = 0; i < WALKERS; i++)
        threads[i] = start_thread(walk_often, NULL);
    for (size_t i = 0; i < WALKERS; i++)
        join_thread(threads[i]);
}
