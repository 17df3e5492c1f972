#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 256 };

/* Each gets its number, from 1. With 0 threads the caller does the work, which keeps glibc's
 * single-thread shortcuts. */
static inline void run_threads(long count, void *(*work)(void *number))
{
    pthread_t ids[MAX_THREADS];
    if (count == 0)
        work((void *)1);
    for (intptr_t i = 0; i < count; i++) {
        if (pthread_create(&ids[i], NULL, work, (void *)(i + 1)) != 0) {
            fputs("cannot start a thread\n", stderr);
            exit(1);
        }
    }
    for (long i = 0; i < count; i++)
        pthread_join(ids[i], NULL);
}
