/* For programs whose heap is known in advance. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#if __has_attribute(no_icf) /* gcc would merge sites whose code is equal */
#define SITE __attribute__((noinline, no_icf)) static
#else
#define SITE __attribute__((noinline)) static
#endif
#define KIB 1024L
#define MIB (1024 * KIB)

#define check(condition)                                                \
    do {                                                                \
        if (!(condition)) {                                             \
            fprintf(stderr, "line %d: not %s\n", __LINE__, #condition); \
            exit(1);                                                    \
        }                                                               \
    } while (0)

/* Keeps the compiler from removing an allocation, or making it a tail call. */
static inline void *use(void *block)
{
    static void *volatile latest;
    check(block);
    return latest = block;
}

/* A line of the truth: function, block size, blocks allocated, blocks live at exit. */
static inline void expect(const char *site, long size, long count, long live_count)
{
    printf("%s %ld %ld %ld\n", site, size, count, live_count);
}
