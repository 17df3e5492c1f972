/* Each site would expose another mistake in a sampler. */
#include <malloc.h>
#include <pthread.h>

#include "tests/heap/programs/program.h"

enum { PASSED_ON = 16384 };

static void *passed_on[PASSED_ON];

#define CHURN(name, size, count, allocation) \
    SITE void name(void)                     \
    {                                        \
        for (long i = 0; i < (count); i++)   \
            free(use(allocation));           \
        expect(#name, size, count, 0);       \
    }

CHURN(far_below_the_interval, 40, 4 * MIB, malloc(40))
CHURN(exactly_the_interval, 512 * KIB, 2048, malloc(512 * KIB))
CHURN(far_above_the_interval, 50 * MIB, 16, malloc(50 * MIB))
CHURN(by_aligned_alloc, 4 * KIB, 65536, aligned_alloc(256, 4 * KIB))
CHURN(by_memalign, 4 * KIB, 65536, memalign(128, 4 * KIB))
CHURN(by_reallocarray, 4 * KIB, 65536, reallocarray(NULL, 4, KIB))

SITE void by_posix_memalign(void)
{
    for (long i = 0; i < 65536; i++) {
        void *block = NULL;
        check(posix_memalign(&block, 64, 4 * KIB) == 0);
        free(use(block));
    }
    expect(__func__, 4 * KIB, 65536, 0);
}

/* The two add up to the interval, so a fixed stride would see only one. */
SITE void long_beat(void)
{
    free(use(malloc(480 * KIB)));
}

SITE void short_beat(void)
{
    free(use(malloc(32 * KIB)));
}

SITE void keep_one_in_four(void)
{
    for (long i = 0; i < 16384; i++) {
        void *block = use(calloc(16, KIB));
        if (i % 4)
            free(block);
    }
    expect(__func__, 16 * KIB, 16384, 4096);
}

SITE void before_growing(void)
{
    for (long i = 0; i < PASSED_ON; i++)
        passed_on[i] = use(malloc(6 * KIB));
    expect(__func__, 6 * KIB, PASSED_ON, 0);
}

SITE void *grow_on_another_thread(void *unused)
{
    for (long i = 0; i < PASSED_ON; i++)
        passed_on[i] = use(realloc(passed_on[i], 12 * KIB));
    expect(__func__, 12 * KIB, PASSED_ON, PASSED_ON);
    return unused;
}

/* Far less than one interval each, so a biased first gap shows. */
SITE void *brief_thread(void *unused)
{
    free(use(malloc(64 * KIB)));
    return unused;
}

static void run_thread(void *(*body)(void *))
{
    pthread_t thread;
    check(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void)
{
    far_below_the_interval();
    exactly_the_interval();
    far_above_the_interval();
    by_aligned_alloc();
    by_memalign();
    by_reallocarray();
    by_posix_memalign();
    for (long i = 0; i < 4096; i++) {
        long_beat();
        short_beat();
    }
    expect("long_beat", 480 * KIB, 4096, 0);
    expect("short_beat", 32 * KIB, 4096, 0);
    keep_one_in_four();
    before_growing();
    run_thread(grow_on_another_thread);
    for (long i = 0; i < 2048; i++)
        run_thread(brief_thread);
    expect("brief_thread", 64 * KIB, 2048, 0);
    return 0;
}
