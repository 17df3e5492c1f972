/* A section has one sparse file, in which each block has a fixed place behind its checksum. That
 * needs no lock: all writers of a place write the same, and a hole or damage fails the check. */
#include "agent/symbols/kept_blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/symbols/disk_cache.h"

enum { PLACE_SIZE = sizeof(uint64_t) + KEPT_BLOCK_SIZE };

static uint64_t file_size(const struct kept_block *block)
{
    return howmany(block->section_size, KEPT_BLOCK_SIZE) * PLACE_SIZE;
}

bool kept_blocks_may_hold(const struct kept_block *block)
{
    const struct elf_file *file = block->file;
    return file->disk && !file->memory && file->build_id.size &&
           file_size(block) <= disk_cache_largest_file(file->disk);
}

static uint64_t key_of(const struct kept_block *block)
{
    const struct elf_file *file = block->file;
    const uint64_t words[] = {PLACE_SIZE, block->section_start, block->section_size};
    return elf_file_hash_identity(file, lzma_crc64((const uint8_t *)words, sizeof words, 0));
}

static uint64_t checksum_of(const struct kept_block *block)
{
    const uint64_t words[] = {key_of(block), block->number};
    return lzma_crc64(block->bytes, block->size,
                      lzma_crc64((const uint8_t *)words, sizeof words, 0));
}

/* It must be closed either way. */
static bool open_file(struct disk_file *file, const struct kept_block *block, int flags)
{
    snprintf(file->name, sizeof file->name, "%016" PRIx64 DISK_CACHE_SUFFIX, key_of(block));
    return disk_file_open(file, block->file->disk, flags);
}

bool kept_blocks_read(const struct kept_block *block)
{
    if (!kept_blocks_may_hold(block))
        return false;
    int saved_errno = errno;
    uint64_t checksum;
    struct iovec parts[] = {{&checksum, sizeof checksum}, {block->bytes, block->size}};
    struct disk_file file;
    bool is_whole = open_file(&file, block, O_RDONLY) &&
                    preadv(file.descriptor, parts, 2, (off_t)(block->number * PLACE_SIZE)) ==
                        (ssize_t)(sizeof checksum + block->size) &&
                    checksum == checksum_of(block);
    if (is_whole)
        disk_file_note_use(&file);
    else
        memset(block->bytes, 0, block->size);
    disk_file_close(&file);
    errno = saved_errno;
    return is_whole;
}

/* It counts against the bound in full from the start, so the folder is looked through only once. */
static bool give_full_size(const struct disk_file *file, const struct kept_block *block)
{
    uint64_t old_size = file->status.st_size, size = file_size(block);
    if (old_size == size)
        return true;
    if (ftruncate(file->descriptor, (off_t)size) != 0)
        return false;
    disk_cache_note_growth(block->file->disk, file->folder, old_size, size);
    return true;
}

void kept_blocks_write(const struct kept_block *block)
{
    if (!kept_blocks_may_hold(block))
        return;
    int saved_errno = errno;
    uint64_t checksum = checksum_of(block);
    struct iovec parts[] = {{&checksum, sizeof checksum}, {block->bytes, block->size}};
    struct disk_file file;
    /* On a disk that is nearly full, the file gives its room back. */
    if (open_file(&file, block, O_WRONLY | O_CREAT) &&
        !(disk_cache_has_room(file.folder, PLACE_SIZE) && give_full_size(&file, block) &&
          pwritev(file.descriptor, parts, 2, (off_t)(block->number * PLACE_SIZE)) > 0))
        disk_file_delete(&file);
    disk_file_close(&file);
    errno = saved_errno;
}
