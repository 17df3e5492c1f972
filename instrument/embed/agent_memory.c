/* The program's allocator gives a large block a mapping of its own, which mlockall would take for
 * the program's. So those come from here, and so do small ones while new mappings are locked. */
#include "instrument/embed/agent_memory.h"

#include <sys/mman.h>

#include "instrument/os/fork_wiped.h"
#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/os/own_stacks.h"
#include "instrument/os/own_threads.h"
#include "instrument/os/sanitizers.h"
#include "instrument/os/this_thread.h"

/* Small blocks take a power of two, from SMALLEST to LARGE, and are never unmapped. */
enum { SMALLEST = 32, CLASSES = 13, LARGE = SMALLEST << (CLASSES - 1) };

#define SEAL UINT64_C(0x736d6f6c64657221)

struct header {
    union {
        size_t size;         /* with this header */
        struct header *next; /* while it is free */
    };
    uint64_t seal; /* SEAL ^ its address */
};

struct free_lists {
    _Atomic bool busy;
    struct header *first[CLASSES];
};

FORK_WIPED(WIPED_AGENT_MEMORY, struct free_lists, lists);

static struct header **take_list(size_t size)
{
    while (atomic_exchange(&lists->busy, true))
        system_call(SYS_sched_yield);
    return &lists->first[__builtin_ctzl(size / SMALLEST)];
}

static struct header *take_small(size_t size)
{
    struct header **first = take_list(size);
    char *chunk = *first ? NULL : system_map(LARGE);
    for (size_t at = 0; chunk && at < LARGE; at += size) {
        struct header *spare = (struct header *)(chunk + at);
        spare->next = *first;
        *first = spare;
    }
    struct header *header = *first;
    if (header)
        *first = header->next;
    lists->busy = false;
    return header;
}

static void *allocate(size_t wanted)
{
    if (!this_thread.excluded || wanted > PTRDIFF_MAX)
        return NULL;
    size_t size = wanted + sizeof(struct header);
    if (size <= LARGE && !memory_locks_cover_future())
        return NULL;
    if (size <= LARGE)
        size = size <= SMALLEST ? SMALLEST : (size_t)2 << (63 - __builtin_clzl(size - 1));
    struct header *header = size <= LARGE ? take_small(size) : system_map(size);
    if (!header)
        return NULL;
    *header = (struct header){.size = size, .seal = SEAL ^ (uintptr_t)header};
    return header + 1;
}

/* A block at such an address has the bytes before it in its own page, whoever made it. */
static size_t capacity(const void *block)
{
    if ((uintptr_t)block % SMALLEST != sizeof(struct header))
        return 0;
    const struct header *header = (const struct header *)block - 1;
    valgrind_ignore_errors(true);
    size_t size = header->seal == (SEAL ^ (uintptr_t)header) ? header->size - sizeof *header : 0;
    valgrind_note_written(&size, sizeof size);
    valgrind_ignore_errors(false);
    return size;
}

static void release(void *block)
{
    struct header *header = (struct header *)block - 1;
    if (header->size > LARGE) {
        system_unmap(header, header->size);
        return;
    }
    struct header **first = take_list(header->size);
    header->next = *first;
    *first = header;
    lists->busy = false;
}

static int unmap(void *start, size_t size, int (*programs_munmap)(void *, size_t))
{
    OWN_MEMORY_IN_FLUX;
    own_memory_remove(start);
    return programs_munmap(start, size);
}

static bool is_own_thread(void)
{
    return this_thread.excluded;
}

const struct agent_supplies agent_supplies = {
    .is_own_thread = is_own_thread,
    .allocate = allocate,
    .capacity = capacity,
    .release = release,
    .large_block = LARGE,
    .map = system_map,
    .unmap = unmap,
    .thread_create = own_thread_create,
    .thread_join = own_stacks_join,
    .thread_detach = own_stacks_detach,
};
