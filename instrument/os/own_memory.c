#include "instrument/os/own_memory.h"

#include "instrument/os/fork_wiped.h"

/* An entry is one word, so that it changes at once: the first page's number, then the number of
 * pages. 0 is vacant. Each chunk of entries is twice as large as the one before. */
enum { LENGTH_BITS = 28, FIRST_CHUNK = 512, CHUNKS = 12 };

struct table {
    _Atomic uint32_t used, vacant;
    void *_Atomic chunks[CHUNKS];
};

static _Atomic uint64_t first_chunk[FIRST_CHUNK];
static struct table inherited = {.chunks = {first_chunk}};
FORK_WIPED(WIPED_OWN_MEMORY, struct table, uninherited);

_Atomic uint32_t own_memory_changes;

struct flux {
    _Atomic uint32_t begun, ended;
};

/* A child lacks the threads that would end its parent's. */
FORK_WIPED(WIPED_MEMORY_FLUX, struct flux, flux);

static uint64_t entry_of(const void *start, size_t size)
{
    uint64_t first = (uintptr_t)start / SYSTEM_PAGE;
    return first << LENGTH_BITS |
           (system_whole_pages((uintptr_t)start + size) / SYSTEM_PAGE - first);
}

/* A new chunk gets an entry too, once it is in place. */
static _Atomic uint64_t *slot(struct table *table, size_t index, bool may_map)
{
    size_t chunk = 0, length = FIRST_CHUNK;
    for (; index >= length; chunk++, length *= 2)
        index -= length;
    if (chunk >= CHUNKS)
        return NULL;
    _Atomic uint64_t *entries =
        may_map ? system_map_chunk(&table->chunks[chunk], length * sizeof *entries)
                : table->chunks[chunk];
    return entries ? &entries[index] : NULL;
}

static bool fill(_Atomic uint64_t *place, uint64_t entry)
{
    uint64_t none = 0;
    return place && !*place && atomic_compare_exchange_strong(place, &none, entry);
}

static void add(struct table *table, uint64_t entry)
{
    for (size_t i = table->used; table->vacant && i-- > 0;) {
        if (fill(slot(table, i, false), entry)) {
            table->vacant--;
            return;
        }
    }
    /* A search for a vacant slot may take a fresh one first. */
    _Atomic uint64_t *place;
    while ((place = slot(table, table->used++, true)) && !fill(place, entry))
        table->vacant++; /* which that search has counted as taken */
}

void own_memory_add(const void *start, size_t size)
{
    add(&inherited, entry_of(start, size));
    own_memory_changes++;
}

void own_memory_add_uninherited(const void *start, size_t size)
{
    add(uninherited, entry_of(start, size));
    own_memory_changes++;
}

static bool remove_from(struct table *table, uint64_t first_page)
{
    for (size_t i = table->used; i-- > 0;) {
        _Atomic uint64_t *place = slot(table, i, false);
        if (place && *place >> LENGTH_BITS == first_page) {
            table->vacant++;
            *place = 0;
            return true;
        }
    }
    return false;
}

void own_memory_remove(const void *start)
{
    uint64_t first_page = (uintptr_t)start / SYSTEM_PAGE;
    if (!remove_from(&inherited, first_page))
        remove_from(uninherited, first_page);
    own_memory_changes++;
}

/* Even cursors are in one table, and odd ones in the other. */
bool own_memory_next(size_t *cursor, struct own_range *range)
{
    while (*cursor / 2 < inherited.used || *cursor / 2 < uninherited->used) {
        _Atomic uint64_t *place = slot(*cursor % 2 ? uninherited : &inherited, *cursor / 2, false);
        uint64_t entry = place ? *place : 0;
        ++*cursor;
        if (entry) {
            range->start = (entry >> LENGTH_BITS) * SYSTEM_PAGE;
            range->end = range->start + entry % (1u << LENGTH_BITS) * SYSTEM_PAGE;
            return true;
        }
    }
    return false;
}

void own_memory_begin_flux(void)
{
    flux->begun++;
}

void own_memory_end_flux(const void *unused)
{
    (void)unused;
    flux->ended++;
}

/* It polls, so that those who map need not wake anyone. */
uint32_t own_memory_await_rest(int64_t *patience_ns)
{
    for (;;) {
        uint32_t ended = flux->ended, begun = flux->begun;
        if ((int32_t)(begun - ended) <= 0 || *patience_ns <= 0)
            return begun;
        int64_t before_ns = system_now();
        system_wait(&flux->ended, ended, before_ns + NS_PER_MS / 10);
        *patience_ns -= system_now() - before_ns;
    }
}

bool own_memory_rested_since(uint32_t mark)
{
    return flux->begun == mark;
}

/* The kernel works down from the libraries. This is far below them, yet still where sanitizers
 * allow memory. After a full round, the kernel declines the hints that are still in use. */
#define HINTS_DISTANCE (UINT64_C(256) << 30)
#define HINTS_ROUND (UINT64_C(4) << 30)

/* On arm64 these two may allow only the top 4 GiB. They make us map before we can ask the loader.
 */
#ifdef __aarch64__
extern void thread_sanitizer(void) __asm__("__tsan_init")
    __attribute__((weak, visibility("default")));
extern void memory_sanitizer(void) __asm__("__msan_init")
    __attribute__((weak, visibility("default")));
#define MUST_STAY_NEAR (thread_sanitizer || memory_sanitizer)
#else
#define MUST_STAY_NEAR false
#endif

void *own_memory_hint(size_t size)
{
    static _Atomic uint64_t offered;
    uintptr_t library = system_page_start((uintptr_t)&offered);
    if (library < 2 * HINTS_DISTANCE || size > HINTS_ROUND || MUST_STAY_NEAR)
        return NULL;
    size = system_whole_pages(size);
    return (void *)(library - HINTS_DISTANCE - atomic_fetch_add(&offered, size) % HINTS_ROUND -
                    size);
}
