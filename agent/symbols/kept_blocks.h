/* The unpacked blocks of compressed sections, in the disk cache. A block can be unpacked only after
 * all those before it, so without these one new address in libc's debug file would cost more than
 * all else in a short run. Context: the worker that has the file. `errno` is kept. */
#pragma once

#include "agent/symbols/elf_file.h"

enum { KEPT_BLOCK_SIZE = 32 * 1024 };

struct kept_block {
    const struct elf_file *file; /* nothing is kept while its `disk` is NULL */
    uint64_t section_start;      /* in the file */
    uint64_t section_size;       /* unpacked */
    uint64_t number;
    uint8_t *bytes;
    size_t size; /* KEPT_BLOCK_SIZE, but for the last */
};

bool kept_blocks_may_hold(const struct kept_block *block);
/* False, with zeros in `bytes`, unless the cache has the block whole. */
bool kept_blocks_read(const struct kept_block *block);
void kept_blocks_write(const struct kept_block *block);
