#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "instrument/os/detour_plan.h"
#include "instrument/os/own_memory.h"
#include "instrument/os/sanitizers.h"
#include "instrument/os/signal_guard.h"

enum { ISLAND_SIZE = DETOURS_MOST * DETOUR_SLOT, ISLAND_STRIDE = 256 << 10, ISLAND_TRIES = 64 };
enum { CODE_RIGHTS = PROT_READ | PROT_EXEC, VALGRIND_DISCARD_TRANSLATIONS = 0x1002 };

static const char unwritable[] = "this process may not change its code";

/* Written while no other thread walks a stack. */
static uintptr_t island;
static struct detour *detours;
static size_t count;

static bool write_by_rights(uintptr_t place, const void *bytes, size_t size)
{
    uintptr_t page = place & -(uintptr_t)SYSTEM_PAGE;
    if (system_call(SYS_mprotect, page, place + size - page, CODE_RIGHTS | PROT_WRITE))
        return false;
    memcpy((void *)place, bytes, size);
    system_call(SYS_mprotect, page, place + size - page, CODE_RIGHTS);
    return true;
}

/* As a debugger does, for a process whose memory may never be both writable and executable. */
static bool write_by_file(uintptr_t place, const void *bytes, size_t size)
{
    long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    long written = system_call(SYS_pwrite64, file, bytes, size, place);
    system_call(SYS_close, file);
    return written == (long)size;
}

static bool write_code(uintptr_t place, const void *bytes, size_t size)
{
    uint64_t mask = system_block_signals();
    bool written = write_by_rights(place, bytes, size) || write_by_file(place, bytes, size);
    __builtin___clear_cache((char *)place, (char *)place + size);
    if (valgrind_is_present)
        valgrind_request(VALGRIND_DISCARD_TRANSLATIONS, place, size);
    system_restore_signals(mask);
    return written;
}

/* Below the program, since its heap grows above it. */
static uintptr_t map_island(uintptr_t start, uintptr_t end, size_t reach)
{
    uintptr_t place = start & -(uintptr_t)ISLAND_STRIDE;
    for (int i = 0; i < ISLAND_TRIES && place > ISLAND_STRIDE; i++) {
        place -= ISLAND_STRIDE;
        if (end - place > reach)
            break;
        long got = system_call(SYS_mmap, place, ISLAND_SIZE, CODE_RIGHTS,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (got == (long)place)
            return place;
        if (got > 0)
            system_call(SYS_munmap, got, ISLAND_SIZE);
    }
    return 0;
}

const char *detours_prepare(uintptr_t start, uintptr_t end)
{
    size_t reach;
    const char *refusal = detour_plan_prepare(start, end, &reach);
    if (refusal)
        return refusal;
    detours = system_map(DETOURS_MOST * sizeof *detours);
    OWN_MEMORY_IN_FLUX;
    island = detours ? map_island(start, end, reach) : 0;
    if (!island)
        return "no memory for code is to be had near the program";
    own_memory_add((void *)island, ISLAND_SIZE);
    return NULL;
}

uintptr_t detours_thunk_target(uintptr_t function, size_t size)
{
    return detour_plan_thunk_target(function, size);
}

bool detours_is_self_contained(uintptr_t function, size_t size)
{
    return size && detour_plan_is_self_contained(function);
}

const char *detours_draft(uintptr_t function, size_t size, const void *hook, struct detour **detour)
{
    if (count == DETOURS_MOST)
        return "there are too many functions to patch";
    struct detour *draft = &detours[count];
    *draft = (struct detour){.function = function, .slot = island + count * DETOUR_SLOT};
    uint8_t slot[DETOUR_SLOT] = {0};
    const char *refusal = detour_plan(draft, size, hook, slot);
    if (refusal)
        return refusal;
    if (!write_code(draft->slot, slot, sizeof slot))
        return unwritable;
    count++;
    *detour = draft;
    return NULL;
}

void *detours_trampoline(const struct detour *detour)
{
    return (void *)detour->trampoline;
}

const char *detours_apply(const struct detour *detour)
{
    const struct detour_patch *patch = &detour->entry;
    return write_code(patch->place, patch->bytes, patch->size) ? NULL : unwritable;
}

void detours_bypass(const struct detour *caller, const struct detour *callee)
{
    for (size_t i = 0; i < caller->exit_count; i++) {
        if (caller->exits[i].target != callee->function)
            continue;
        struct detour_patch patch = detour_plan_exit(caller->exits[i].end, callee->trampoline);
        write_code(patch.place, patch.bytes, patch.size);
    }
}

uintptr_t detours_origin(uintptr_t pc)
{
    if (likely(pc - island >= count * DETOUR_SLOT))
        return pc;
    const struct detour *detour = &detours[(pc - island) / DETOUR_SLOT];
    for (size_t i = 0; i < detour->step_count; i++) {
        if (detour->steps[i].pc == pc)
            return detour->steps[i].origin;
    }
    return pc;
}
