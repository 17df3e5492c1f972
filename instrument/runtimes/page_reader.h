/* Follows pointers that may be wrong. Each page is checked or copied before it is read, and is
 * usually remembered only for one walk. A read that fails gives zeros and sets `failed`, so callers
 * need look only now and then. Context: anywhere. */
#pragma once

#include "instrument/os/system.h"
#include "instrument/unwind/memory.h"

enum { PAGE_READER_PAGES = 32 };

struct page_copies {
    uint64_t of[PAGE_READER_PAGES][SYSTEM_PAGE / 8];
};

/* All zero reads memory that is MEMORY_STEADY. */
struct page_reader {
    struct page_copies *copies; /* set for memory that is MEMORY_FLEETING */
    bool failed;
    /* What is read now cannot have been freed, so a page that an earlier walk checked will do. */
    bool reads_held_objects;
    uintptr_t last_bytes[PAGE_READER_PAGES]; /* of the pages that are known */
};

bool page_reader_fetch(struct page_reader *reader, uintptr_t address);

/* The bytes from `address` to the end of its page, until the next call; or NULL. */
static inline const uint8_t *page_reader_view(struct page_reader *reader, uintptr_t address)
{
    size_t slot = address / SYSTEM_PAGE % PAGE_READER_PAGES;
    if (reader->last_bytes[slot] != (address | (SYSTEM_PAGE - 1)) &&
        !page_reader_fetch(reader, address))
        return NULL;
    return reader->copies ? (const uint8_t *)reader->copies->of[slot] + address % SYSTEM_PAGE
                          : (const uint8_t *)address;
}

/* An unsigned number of 1, 2, 4 or 8 bytes, which must be aligned. */
MEMORY_UNCHECKED static inline uint64_t page_reader_number(struct page_reader *reader,
                                                           uintptr_t address, size_t size)
{
    const volatile void *view = address & (size - 1) ? NULL : page_reader_view(reader, address);
    if (unlikely(!view)) {
        reader->failed = true;
        return 0;
    }
    return size == 8   ? *(const volatile uint64_t *)view
           : size == 4 ? *(const volatile uint32_t *)view
           : size == 2 ? *(const volatile uint16_t *)view
                       : *(const volatile uint8_t *)view;
}

static inline uintptr_t page_reader_word(struct page_reader *reader, uintptr_t address)
{
    return page_reader_number(reader, address, sizeof(uintptr_t));
}
