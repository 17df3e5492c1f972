#include "instrument/runtimes/page_reader.h"

enum { CHECKED_PAGES = 512 };

static bool is_readable(uintptr_t page, bool is_held)
{
    static _Atomic uintptr_t checked[CHECKED_PAGES]; /* relaxed: each word stands alone */
    if (!is_held)
        return memory_is_readable(page);
    _Atomic uintptr_t *known = &checked[page / SYSTEM_PAGE % CHECKED_PAGES];
    if (page && atomic_load_explicit(known, memory_order_relaxed) == page)
        return true;
    if (!memory_is_readable(page))
        return false;
    atomic_store_explicit(known, page, memory_order_relaxed);
    return true;
}

bool page_reader_fetch(struct page_reader *reader, uintptr_t address)
{
    size_t slot = address / SYSTEM_PAGE % PAGE_READER_PAGES;
    uintptr_t page = address - address % SYSTEM_PAGE;
    bool is_there =
        !reader->failed &&
        (reader->copies ? memory_copy(MEMORY_FLEETING, reader->copies->of[slot], page, SYSTEM_PAGE)
                        : is_readable(page, reader->reads_held_objects));
    reader->last_bytes[slot] = is_there ? page + SYSTEM_PAGE - 1 : 0;
    reader->failed = !is_there;
    return is_there;
}
