/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "agent/symbols/section.h"
#include "agent/symbols/spans.h"

/* All zero has yet to look at its file. */
struct unwind_entries {
    bool is_open;
    struct section frames, index;
    uint64_t frames_address, index_address;
    uint32_t index_count;
    struct spans all; /* only without the linker's index */
};

bool unwind_entries_find(struct unwind_entries *entries, const struct elf_file *file,
                         uint64_t address, struct span *entry);
void unwind_entries_shed_pages(struct unwind_entries *entries);
void unwind_entries_clear(struct unwind_entries *entries);
size_t unwind_entries_bytes(const struct unwind_entries *entries);
