/* A section's bytes in anonymous memory, of which only the parts asked for are read and
 * decompressed. The rest reads as zero and costs nothing. All zero is an empty section. */
#pragma once

#include "agent/symbols/elf_file.h"

struct section {
    uint8_t *bytes;
    uint64_t size;
    /* Private. */
    const struct elf_file *file;
    uint64_t file_offset;
    struct inflater *inflater; /* for zlib */
    struct zstd_reader *zstd;
    uint64_t unpacked_size; /* how far either has got */
    size_t block_size;
    uint8_t *filled; /* a bit for each block */
    size_t filled_bytes;
    bool owns_bytes;
};

/* False, leaving the section empty, if `header` is NULL or the section cannot be read. */
bool section_open(struct section *section, const struct elf_file *file, const Elf64_Shdr *header);
/* The same, but the caller then points `bytes` at section_room() bytes from section_reserve. */
bool section_describe(struct section *section, const struct elf_file *file,
                      const Elf64_Shdr *header);
size_t section_room(const struct section *section);
/* Zeroed address space, to be freed with munmap. NULL on failure. */
uint8_t *section_reserve(size_t size);
void section_close(struct section *section);

/* Reads in as much of the range as lies inside the section. */
bool section_fill(struct section *section, uint64_t offset, uint64_t size);
/* Fills the range and copies it. False if any of it is outside. */
bool section_copy(struct section *section, uint64_t offset, void *out, size_t size);
/* Fills and returns a terminated string, or NULL. */
const char *section_string(struct section *section, uint64_t offset);
/* Gives the filled memory back to the system. */
void section_shed(struct section *section);
/* Keeps a pass over a large section from holding all of it. */
void section_shed_if_large(struct section *section);
/* Keeps only as many places to resume from as it began with. */
void section_thin_index(struct section *section);
size_t section_bytes(const struct section *section);
