#include "instrument/os/own_arenas.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "instrument/os/loader.h"
#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"

enum {
    ARENA_SIZE = 64 << 20, /* and its alignment */
    IN_THREADS_ARENA = 4,  /* a flag in the word before a block */
    MAX_ARENAS = 32,
    LEFT = 1, /* added to an arena's address while no thread has it */
};

static bool allocator_is_glibcs;
static _Atomic uintptr_t arenas[MAX_ARENAS];
static _Atomic bool any_left, all_shared;
static _Thread_local _Atomic uintptr_t *own;

void own_arenas_prepare(void)
{
    allocator_is_glibcs = !processor_is_valgrind() &&
                          loader_module_of(dlsym(RTLD_DEFAULT, "malloc_usable_size")) ==
                              loader_module_of(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"));
}

static _Atomic uintptr_t *replace(uintptr_t old, uintptr_t new)
{
    for (size_t i = 0; i < MAX_ARENAS; i++) {
        if (atomic_compare_exchange_strong(&arenas[i], &(uintptr_t){old}, new))
            return &arenas[i];
    }
    return NULL;
}

/* The first block of a new arena lies in its first page. */
void own_arenas_enter(void)
{
    OWN_MEMORY_IN_FLUX;
    void *volatile block = allocator_is_glibcs && !all_shared && !own ? malloc(1) : NULL;
    uintptr_t address = (uintptr_t)block, arena = address & -(uintptr_t)ARENA_SIZE;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): glibc wrote that word
    if (block && ((const size_t *)address)[-1] & IN_THREADS_ARENA &&
        !(own = replace(arena + LEFT, arena)) && address - arena < SYSTEM_PAGE &&
        (own = replace(0, arena))) {
        own_memory_add((void *)arena, ARENA_SIZE);
        memory_locks_release((void *)arena, ARENA_SIZE);
    }
    free(block);
}

void own_arenas_leave(void)
{
    if (own) {
        *own += LEFT;
        any_left = true;
    }
    own = NULL;
}

static void give_to_program(uintptr_t arena)
{
    own_memory_remove((void *)arena);
    memory_locks_apply((void *)arena, ARENA_SIZE);
}

void own_arenas_share(void)
{
    if (all_shared || !memory_locks_have_no_limit() || atomic_exchange(&all_shared, true))
        return;
    for (size_t i = 0; i < MAX_ARENAS; i++) {
        uintptr_t arena = arenas[i] & ~(uintptr_t)LEFT;
        if (arena)
            give_to_program(arena);
    }
}

void own_arenas_hand_over(void)
{
    if (memory_locks_cover_future())
        own_arenas_share();
    if (!any_left || !atomic_exchange(&any_left, false))
        return;
    for (size_t i = 0; i < MAX_ARENAS; i++) {
        uintptr_t entry = arenas[i];
        if (entry & LEFT && atomic_compare_exchange_strong(&arenas[i], &entry, 0))
            give_to_program(entry - LEFT);
    }
}
