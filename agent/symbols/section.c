#include "agent/symbols/section.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "agent/symbols/inflater.h"
#include "agent/symbols/kept_blocks.h"
#include "agent/symbols/zstd_reader.h"

enum {
    PLAIN_BLOCK = 8 * 1024,
    COMPRESSED_BLOCK = ZSTD_READER_BLOCK,
    LARGEST_PAGE = 64 * 1024,
    LARGE = 1 << 20,
    FILL_MAX = 128 << 20, /* what one bad length can make us read */
    ZLIB_RATIO_MAX = 1032,
    ZSTD_RATIO_MAX = 32768,
    COMPRESSED_BY_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc has since 2.37 */
};

_Static_assert((int)COMPRESSED_BLOCK == (int)KEPT_BLOCK_SIZE, "a block is kept whole");

/* The size of the header before the stream: 0 if not compressed, -1 if unreadable. */
static int read_compression(const struct elf_file *file, const Elf64_Shdr *header, uint64_t *size,
                            bool *is_zstd)
{
    if (header->sh_flags & SHF_COMPRESSED) {
        Elf64_Chdr start;
        if (header->sh_size < sizeof start ||
            !elf_file_read(file, header->sh_offset, &start, sizeof start) ||
            (start.ch_type != ELFCOMPRESS_ZLIB && start.ch_type != COMPRESSED_BY_ZSTD))
            return -1;
        *is_zstd = start.ch_type == COMPRESSED_BY_ZSTD;
        *size = start.ch_size;
        return sizeof start;
    }
    /* The older .zdebug sections start with "ZLIB" and a big-endian size. */
    uint8_t start[12];
    if (header->sh_size > sizeof start &&
        elf_file_read(file, header->sh_offset, start, sizeof start) &&
        memcmp(start, "ZLIB\0", 5) == 0) {
        memcpy(size, start + 4, sizeof *size);
        *size = be64toh(*size);
        return sizeof start;
    }
    *size = header->sh_size;
    return 0;
}

static size_t bitmap_size(const struct section *section)
{
    return section->size / section->block_size / 8 + 1;
}

bool section_describe(struct section *section, const struct elf_file *file,
                      const Elf64_Shdr *header)
{
    *section = (struct section){0};
    uint64_t size = 0;
    bool is_zstd = false;
    int skip = header ? read_compression(file, header, &size, &is_zstd) : -1;
    if (skip < 0 || size == 0 ||
        size / (is_zstd ? ZSTD_RATIO_MAX : ZLIB_RATIO_MAX) > header->sh_size || size >> 36)
        return false;
    section->size = size;
    section->file = file;
    section->file_offset = header->sh_offset;
    section->block_size = skip ? COMPRESSED_BLOCK : PLAIN_BLOCK;
    section->filled = calloc(1, bitmap_size(section));
    if (is_zstd)
        section->zstd =
            zstd_reader_create(file, header->sh_offset + skip, header->sh_size - skip, size);
    else if (skip)
        section->inflater =
            inflater_create(file, header->sh_offset + skip, header->sh_size - skip, size);
    if (section->filled && (!skip || section->inflater || section->zstd))
        return true;
    section_close(section);
    return false;
}

size_t section_room(const struct section *section)
{
    /* Zeros follow, which end a string or a number that runs over. */
    return roundup(section->size + 64, LARGEST_PAGE);
}

uint8_t *section_reserve(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    /* Huge pages, or a program that called mlockall, would make all of it resident. */
    int saved_errno = errno;
    munlock(bytes, size);
    madvise(bytes, size, MADV_NOHUGEPAGE);
    errno = saved_errno;
    if (mprotect(bytes, size, PROT_READ | PROT_WRITE) == 0)
        return bytes;
    munmap(bytes, size);
    return NULL;
}

bool section_open(struct section *section, const struct elf_file *file, const Elf64_Shdr *header)
{
    if (!section_describe(section, file, header))
        return false;
    section->bytes = section_reserve(section_room(section));
    section->owns_bytes = section->bytes;
    if (!section->bytes)
        section_close(section);
    return section->bytes;
}

void section_close(struct section *section)
{
    if (section->owns_bytes)
        munmap(section->bytes, section_room(section));
    inflater_destroy(section->inflater);
    zstd_reader_destroy(section->zstd);
    free(section->filled);
    *section = (struct section){0};
}

static bool is_filled(const struct section *section, uint64_t block)
{
    return section->filled[block / 8] >> (block % 8) & 1;
}

static struct kept_block block_at(const struct section *section, uint64_t offset, uint8_t *bytes)
{
    return (struct kept_block){.file = section->file,
                               .section_start = section->file_offset,
                               .section_size = section->size,
                               .number = offset / COMPRESSED_BLOCK,
                               .bytes = bytes,
                               .size = MIN(section->size - offset, COMPRESSED_BLOCK)};
}

static bool unpack_and_keep(struct section *section, const struct kept_block *block)
{
    uint64_t offset = block->number * COMPRESSED_BLOCK;
    if (section->zstd ? !zstd_reader_read(section->zstd, offset, block->bytes, block->size)
                      : !inflater_read(section->inflater, offset, block->bytes, block->size))
        return false;
    kept_blocks_write(block);
    section->unpacked_size = MAX(section->unpacked_size, offset + block->size);
    return true;
}

/* The blocks on the way are kept too, or a later run would unpack them all again for one. */
static bool unpack_block(struct section *section, uint64_t offset)
{
    struct kept_block block = block_at(section, offset, section->bytes + offset);
    if (kept_blocks_read(&block))
        return true;
    while (section->unpacked_size < offset && kept_blocks_may_hold(&block)) {
        uint8_t bytes[COMPRESSED_BLOCK];
        struct kept_block passed = block_at(section, section->unpacked_size, bytes);
        if (!unpack_and_keep(section, &passed))
            return false;
    }
    return unpack_and_keep(section, &block);
}

static bool read_range(struct section *section, uint64_t offset, size_t size)
{
    if (!section->zstd && !section->inflater)
        return elf_file_read(section->file, section->file_offset + offset, section->bytes + offset,
                             size);
    for (size_t done = 0; done < size; done += COMPRESSED_BLOCK) {
        if (!unpack_block(section, offset + done))
            return false;
    }
    return true;
}

static bool fill_blocks(struct section *section, uint64_t first, uint64_t end)
{
    uint64_t offset = first * section->block_size;
    size_t size = MIN(end * section->block_size, section->size) - offset;
    section->filled_bytes += size;
    if (!read_range(section, offset, size))
        return false;
    for (uint64_t block = first; block < end; block++)
        section->filled[block / 8] |= 1u << (block % 8);
    return true;
}

bool section_fill(struct section *section, uint64_t offset, uint64_t size)
{
    if (offset >= section->size)
        return false;
    size = MIN(size, section->size - offset);
    if (size > FILL_MAX)
        return false;
    uint64_t end = howmany(offset + size, section->block_size);
    for (uint64_t block = offset / section->block_size; block < end; block++) {
        uint64_t first = block;
        while (block < end && !is_filled(section, block))
            block++;
        if (block > first && !fill_blocks(section, first, block))
            return false;
    }
    return true;
}

bool section_copy(struct section *section, uint64_t offset, void *out, size_t size)
{
    if (!section_fill(section, offset, size) || size > section->size - offset)
        return false;
    memcpy(out, section->bytes + offset, size);
    return true;
}

const char *section_string(struct section *section, uint64_t offset)
{
    for (uint64_t at = offset; at - offset < LARGE && section_fill(section, at, 1);) {
        uint64_t end = MIN(roundup(at + 1, section->block_size), section->size);
        if (memchr(section->bytes + at, 0, end - at))
            return (const char *)section->bytes + offset;
        at = end;
    }
    return NULL;
}

void section_shed(struct section *section)
{
    if (section->filled_bytes == 0)
        return;
    madvise(section->bytes, section_room(section), MADV_DONTNEED);
    memset(section->filled, 0, bitmap_size(section));
    section->filled_bytes = 0;
}

void section_shed_if_large(struct section *section)
{
    if (section->filled_bytes > LARGE)
        section_shed(section);
}

void section_thin_index(struct section *section)
{
    if (section->inflater)
        inflater_thin(section->inflater);
}

size_t section_bytes(const struct section *section)
{
    return section->filled_bytes + (section->inflater ? inflater_bytes(section->inflater) : 0) +
           (section->zstd ? zstd_reader_bytes(section->zstd) : 0);
}
