/* An allocator that builds its family on its own public malloc. It never frees. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(16) char heap[256 << 20];
static _Atomic size_t used;

void *malloc(size_t size)
{
    if (size > sizeof heap)
        return NULL;
    size_t room = (size + 31) & ~(size_t)15, start = atomic_fetch_add(&used, room);
    if (start + room > sizeof heap)
        return NULL;
    memcpy(heap + start, &size, sizeof size);
    return heap + start + 16;
}

void free(void *block)
{
    (void)block;
}

void *calloc(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : malloc(total);
}

void *realloc(void *old, size_t size)
{
    size_t old_size = 0;
    void *block = malloc(size);
    if (old && block) {
        memcpy(&old_size, (char *)old - 16, sizeof old_size);
        memcpy(block, old, old_size < size ? old_size : size);
    }
    return block;
}
