/* The linker's index of .eh_frame, in .eh_frame_hdr. Context: anywhere. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The sorted table follows, whose addresses count from here. */
struct frame_index_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    uint32_t frames, count;
};

/* Whether it has entries, in the one encoding that linkers write. */
static inline bool frame_index_is_usual(const struct frame_index_header *header)
{
    enum { UDATA4 = 0x03, SDATA4 = 0x0b, DATA_RELATIVE = 0x30 };
    return header->version == 1 && (header->frames_encoding & 7) == UDATA4 &&
           header->count_encoding == UDATA4 && header->table_encoding == (DATA_RELATIVE | SDATA4) &&
           header->count;
}
