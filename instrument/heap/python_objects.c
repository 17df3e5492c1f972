/* Python passes some requests on to malloc: large ones, and those that it cannot serve. Testing
 * for that would cost every call, so all count down here, and the sample is given up if it turns
 * out that malloc's hook has had its own chance at the block. Gaps have no memory, so that leaves
 * no bias. */
#include "instrument/heap/python_objects.h"

#include "instrument/heap/blocks.h"
#include "instrument/recorder/setbacks.h"
#include "instrument/runtimes/python.h"

#define SLOW __attribute__((noinline)) static

static _Atomic bool is_wanted, was_tried, is_hooked;

/* A countdown that has run out, set aside while Python's allocator runs. */
struct due {
    uint64_t bytes_left;
    bool armed;
};

static struct due set_aside(void)
{
    struct due due = {this_thread.bytes_left, this_thread.armed};
    thread_ask_for_visit();
    return due;
}

/* Any hook of the malloc family would have started a new countdown. */
__attribute__((always_inline)) static inline void *consider(void *block, size_t size,
                                                            struct due due)
{
    if (this_thread.bytes_left)
        return block;
    this_thread.bytes_left = due.bytes_left;
    this_thread.armed = due.armed;
    struct heap_sample sample;
    if (heap_decide(size, &sample, __builtin_return_address(0)) && is_wanted)
        heap_add(block, &sample);
    return block;
}

SLOW void *sampled_malloc(void *context, size_t size, const struct python_allocator *next)
{
    struct due due = set_aside();
    return consider(next->malloc(context, size), size, due);
}

SLOW void *sampled_calloc(void *context, size_t count, size_t size,
                          const struct python_allocator *next)
{
    struct due due = set_aside();
    return consider(next->calloc(context, count, size), count * size, due);
}

/* Counts as a free of the old block, whichever hook sampled it, and a new allocation. */
SLOW void *checked_realloc(void *context, void *old, size_t size,
                           const struct python_allocator *next, bool is_due)
{
    struct due due = is_due ? set_aside() : (struct due){0};
    struct heap_taken taken;
    heap_take(old, &taken);
    void *block = next->realloc(context, old, size);
    heap_settle(old, &taken, block);
    return is_due ? consider(block, size, due) : block;
}

/* Each domain has hooks of its own, since the context must stay that of the next allocator. */
#define DOMAIN_HOOKS(domain)                                                                       \
    static struct python_allocator next_##domain;                                                  \
    static void *domain##_malloc(void *context, size_t size)                                       \
    {                                                                                              \
        if (unlikely(sampler_is_due(size)))                                                        \
            return sampled_malloc(context, size, &next_##domain);                                  \
        return next_##domain.malloc(context, size);                                                \
    }                                                                                              \
    static void *domain##_calloc(void *context, size_t count, size_t size)                         \
    {                                                                                              \
        if (unlikely(sampler_is_due(count * size)))                                                \
            return sampled_calloc(context, count, size, &next_##domain);                           \
        return next_##domain.calloc(context, count, size);                                         \
    }                                                                                              \
    static void *domain##_realloc(void *context, void *old, size_t size)                           \
    {                                                                                              \
        if (unlikely(sampler_is_due(size)))                                                        \
            return checked_realloc(context, old, size, &next_##domain, true);                      \
        if (unlikely(live_may_hold(old)))                                                          \
            return checked_realloc(context, old, size, &next_##domain, false);                     \
        return next_##domain.realloc(context, old, size);                                          \
    }                                                                                              \
    SLOW void domain##_checked_free(void *context, void *block)                                    \
    {                                                                                              \
        heap_remove(block);                                                                        \
        next_##domain.free(context, block);                                                        \
    }                                                                                              \
    static void domain##_free(void *context, void *block)                                          \
    {                                                                                              \
        if (unlikely(live_may_hold(block)))                                                        \
            domain##_checked_free(context, block);                                                 \
        else                                                                                       \
            next_##domain.free(context, block);                                                    \
    }                                                                                              \
    static void domain##_hook(enum python_domain number)                                           \
    {                                                                                              \
        system_show_to_all_threads();                                                              \
        python.set_allocator(number, &(struct python_allocator){next_##domain.context,             \
                                                                domain##_malloc, domain##_calloc,  \
                                                                domain##_realloc, domain##_free}); \
    }

DOMAIN_HOOKS(memory)
DOMAIN_HOOKS(objects)

static bool hook(void)
{
    struct python_allocator raw;
    python.get_allocator(PYTHON_DOMAIN_RAW, &raw);
    python.get_allocator(PYTHON_DOMAIN_MEMORY, &next_memory);
    python.get_allocator(PYTHON_DOMAIN_OBJECTS, &next_objects);
    if (next_objects.malloc == raw.malloc) /* PYTHONMALLOC=malloc */
        return false;
    /* It would take our hooks away with its own, and blocks would then seem never to be freed. */
    if (next_objects.context && python.is_initialized()) {
        setbacks_notice("Python's small objects are not sampled, because another tool, such as "
                        "tracemalloc, had hooked their allocator when profiling began");
        return false;
    }
    memory_hook(PYTHON_DOMAIN_MEMORY);
    objects_hook(PYTHON_DOMAIN_OBJECTS);
    return true;
}

bool python_objects_hook(void)
{
    if (is_wanted && !was_tried && !atomic_exchange(&was_tried, true))
        is_hooked = hook();
    return is_wanted && is_hooked;
}

void python_objects_unhook(void)
{
    struct python_allocator memory = {0}, objects = {0};
    if (is_hooked) {
        python.get_allocator(PYTHON_DOMAIN_MEMORY, &memory);
        python.get_allocator(PYTHON_DOMAIN_OBJECTS, &objects);
    }
    if (memory.malloc == memory_malloc && objects.malloc == objects_malloc) {
        python.set_allocator(PYTHON_DOMAIN_MEMORY, &next_memory);
        python.set_allocator(PYTHON_DOMAIN_OBJECTS, &next_objects);
        is_hooked = false;
    }
    was_tried = is_hooked;
}

void python_objects_forget_hooks(void)
{
    is_hooked = false;
    was_tried = false;
}

void python_objects_want(bool wanted)
{
    is_wanted = wanted;
}
