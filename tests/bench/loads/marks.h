/* A load stops at three marks: before its warm-up, after it, and after the measured work. At each,
 * the harness reads the clocks of the whole process tree. By hand, run a load with </dev/null. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline void mark(void)
{
    puts("mark");
    fflush(stdout);
    (void)getchar();
}

static inline void *must_allocate(size_t size)
{
    void *block = malloc(size);
    if (!block) {
        fprintf(stderr, "cannot allocate %zu bytes\n", size);
        exit(1);
    }
    return block;
}
