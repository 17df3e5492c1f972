/* The malloc family. Each hook is a test and a tail call; all else is behind the test. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "instrument/heap/blocks.h"
#include "instrument/heap/next_allocator.h"

#define SLOW __attribute__((noinline)) static
#define CALLER __builtin_return_address(0)

/* A hook that returns a new block of `bytes`. */
#define ALLOCATING_HOOK(name, parameters, arguments, bytes) \
    SLOW void *sampled_##name parameters                    \
    {                                                       \
        struct heap_sample sample;                          \
        bool sampled = heap_decide(bytes, &sample, CALLER); \
        void *block = next.name arguments;                  \
        if (sampled)                                        \
            heap_add(block, &sample);                       \
        return block;                                       \
    }                                                       \
    EXPORT void *name parameters                            \
    {                                                       \
        if (unlikely(sampler_is_due(bytes)))                \
            return sampled_##name arguments;                \
        return next.name arguments;                         \
    }

ALLOCATING_HOOK(malloc, (size_t size), (size), size)
/* A product that overflows fails, and a failed call only ends a gap early, which has no memory. */
ALLOCATING_HOOK(calloc, (size_t count, size_t size), (count, size), (count * size))
ALLOCATING_HOOK(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATING_HOOK(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATING_HOOK(valloc, (size_t size), (size), size)
ALLOCATING_HOOK(pvalloc, (size_t size), (size), size)

SLOW int sampled_posix_memalign(void **out, size_t alignment, size_t size)
{
    struct heap_sample sample;
    bool sampled = heap_decide(size, &sample, CALLER);
    int result = next.posix_memalign(out, alignment, size);
    if (sampled && result == 0)
        heap_add(*out, &sample);
    return result;
}

EXPORT int posix_memalign(void **out, size_t alignment, size_t size)
{
    if (unlikely(sampler_is_due(size)))
        return sampled_posix_memalign(out, alignment, size);
    return next.posix_memalign(out, alignment, size);
}

SLOW void checked_free(void *block)
{
    if (unlikely(next_is_early(block)))
        return;
    heap_remove(block);
    next.free(block);
}

/* A jump through a table would save the branch. But a jump that has ever had two targets stays
 * slower. */
EXPORT void free(void *block)
{
    if (unlikely(live_may_hold(block)))
        checked_free(block);
    else
        next.free(block);
}

/* C23's. An allocator's own versions would free blocks behind our back. */
EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    free(block);
}

static void *move_early_block(void *old, size_t size)
{
    void *block = next.malloc(size);
    if (block)
        memcpy(block, old, size < next_early_size(old) ? size : next_early_size(old));
    return block;
}

/* Counts as a free of the old block and an allocation of the new size. */
SLOW void *checked_realloc(void *old, size_t size, bool due)
{
    struct heap_sample sample;
    bool sampled = due && heap_decide(size, &sample, CALLER);
    struct heap_taken taken;
    heap_take(old, &taken);
    void *block = next_is_early(old) ? move_early_block(old, size) : next.realloc(old, size);
    heap_settle(old, &taken, block || size == 0);
    if (sampled)
        heap_add(block, &sample);
    return block;
}

EXPORT void *realloc(void *old, size_t size)
{
    if (unlikely(sampler_is_due(size)))
        return checked_realloc(old, size, true);
    if (unlikely(live_may_hold(old)))
        return checked_realloc(old, size, false);
    return next.realloc(old, size);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return realloc(old, total); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}
