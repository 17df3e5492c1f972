/* Ten times the usual size. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "tests/hazards/programs/scenario.h"
#include "tests/hazards/programs/stacks.h"

static void *volatile kept;

NAMED void long_lived(void)
{
    kept = malloc(MARK_BYTES);
}

static void hold_distinct_stacks(uint64_t count)
{
    long_lived();
    for (uint64_t i = 0; i < count; i++)
        kept = allocate_on_stack(i, 18, 100);
}

SCENARIO(many_stacks)
{
    hold_distinct_stacks(100000);
}

SCENARIO(too_many_stacks)
{
    hold_distinct_stacks(140000);
}

NAMED void later_phase(uint64_t number)
{
    free(allocate_on_stack(number, 880, MARK_BYTES));
}

/* Uses up the room for frames at one depth, and then moves on to a greater one. */
SCENARIO(stacks_change_depth)
{
    for (uint64_t i = 0; i < 8000; i++)
        free(allocate_on_stack(i, 800, 100));
    for (uint64_t i = 0; i < 4; i++) {
        flush_profiles();
        free(allocate_on_stack(i, 2, MARK_BYTES));
    }
    later_phase(0);
}

SCENARIO(huge_heap)
{
    for (int i = 0; i < 1000; i++) {
        if (!(kept = malloc(50 << 20)))
            skip_scenario("the system does not overcommit 50 GiB");
    }
}

static void *allocate_together(void *barrier)
{
    free(allocate_on_stack(0, 30, 1 << 20));
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return NULL;
}

/* A thread itself takes about 10 KiB. */
SCENARIO(many_threads)
{
    enum { THREADS = 1000, MOST_PER_THREAD = 64 << 10 };
    static pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    flush_profiles();
    int64_t before = resident_bytes();
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(allocate_together, &barrier);
    pthread_barrier_wait(&barrier);
    CHECK(resident_bytes() - before < THREADS * MOST_PER_THREAD);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

/* The program reports to smolder if it is there. */
SCENARIO(pool_over_mmap)
{
    void (*report)(const void *, const void *, size_t) =
        dlsym(RTLD_DEFAULT, "smolder_external_alloc");
    char *pool = mmap(NULL, MARK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pool != MAP_FAILED);
    if (report)
        report(pool, pool, MARK_BYTES);
}
