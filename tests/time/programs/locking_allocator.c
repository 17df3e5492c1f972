/* An allocator that takes a pthread mutex in every call, as some do on their slow paths. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    pthread_mutex_lock(&lock);
    void *block = __libc_malloc(size);
    if (size >= 100000 && size % 10000 == 0)
        sched_yield();
    pthread_mutex_unlock(&lock);
    return block;
}

__attribute__((visibility("default"))) void free(void *block)
{
    pthread_mutex_lock(&lock);
    __libc_free(block);
    pthread_mutex_unlock(&lock);
}
