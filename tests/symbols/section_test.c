/* Reading parts of a section far larger than any fixture's. */
#include <dwarf.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "agent/symbols/disk_cache.h"
#include "agent/symbols/dwarf_reader.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

enum { SIZE = 3 * 1000 * 1000, READ_MAX = 70 * 1000 };

struct packed {
    uint8_t *plain;
    struct elf_file file;
    Elf64_Shdr header;
};

enum format { ZLIB = 1, ZSTD };

static struct packed pack(enum format format)
{
    uLongf packed_size = 2 * compressBound(SIZE);
    Elf64_Chdr start = {.ch_type = format, .ch_size = SIZE};
    uint8_t *plain = malloc(SIZE), *memory = malloc(sizeof start + packed_size);
    require(plain && memory, "out of memory");
    uint64_t seed = 1;
    for (size_t i = 0; i < SIZE; i++)
        plain[i] = test_random(&seed) % 8;
    memcpy(memory, &start, sizeof start);
    uint8_t *stream = memory + sizeof start;
    if (format == ZLIB) {
        assert_int_equal(compress2(stream, &packed_size, plain, SIZE, 1), Z_OK);
    } else {
        /* Linkers that use threads write several frames. */
        packed_size = ZSTD_compress(stream, SIZE, plain, SIZE / 2, 1);
        packed_size += ZSTD_compress(stream + packed_size, SIZE, plain + SIZE / 2, SIZE / 2, 1);
    }
    uint64_t size = sizeof start + packed_size;
    return (struct packed){.plain = plain,
                           .file = {.descriptor = -1, .memory = memory, .size = size},
                           .header = {.sh_flags = SHF_COMPRESSED, .sh_size = size}};
}

static void a_compressed_section_is_read_in_any_order(void **state)
{
    enum format format = (uintptr_t)*state;
    struct packed packed = pack(format);
    struct section section;
    assert_true(section_open(&section, &packed.file, &packed.header));
    uint64_t seed = 2;
    for (int i = 0; i < 100; i++) {
        size_t size = 1 + test_random(&seed) % READ_MAX;
        size_t offset = i % 10 == 5 ? SIZE - size : test_random(&seed) % (SIZE - size);
        assert_true(section_fill(&section, offset, size));
        assert_memory_equal(section.bytes + offset, packed.plain + offset, size);
        if (format == ZLIB || i > 5) /* by then zstd has read to the end, and freed its state */
            assert_in_range(section_bytes(&section), size,
                            SIZE / 2 + (format == ZSTD ? packed.header.sh_size : 0));
        if (i % 4 == 0)
            section_shed(&section);
    }
    assert_false(section_fill(&section, SIZE, 1));
    section_close(&section);
    free(packed.plain);
    free(packed.file.memory);
}

static void seeks_earn_checkpoints_that_can_be_taken_back(void **state)
{
    (void)state;
    struct packed packed = pack(ZLIB);
    struct section section;
    assert_true(section_open(&section, &packed.file, &packed.header));
    assert_true(section_fill(&section, SIZE - 1, 1));
    section_shed(&section);
    size_t at_first = section_bytes(&section);
    for (int round = 0; round < 2; round++) {
        for (size_t offset = SIZE - 1; offset > SIZE / 20; offset -= SIZE / 20) {
            assert_true(section_fill(&section, offset, 1));
            assert_int_equal(section.bytes[offset], packed.plain[offset]);
        }
        section_shed(&section);
        assert_true(section_bytes(&section) > at_first);
        section_thin_index(&section);
        assert_int_equal(section_bytes(&section), at_first);
    }
    section_close(&section);
    free(packed.plain);
    free(packed.file.memory);
}

static void a_cut_stream_is_read_up_to_the_cut(void **state)
{
    struct packed packed = pack((uintptr_t)*state);
    packed.header.sh_size /= 2;
    struct section section;
    assert_true(section_open(&section, &packed.file, &packed.header));
    assert_false(section_fill(&section, SIZE - 1, 1));
    assert_true(section_fill(&section, SIZE / 3, 1000));
    assert_memory_equal(section.bytes + SIZE / 3, packed.plain + SIZE / 3, 1000);
    section_close(&section);
    free(packed.plain);
    free(packed.file.memory);
}

static void zeros_inside_an_abbreviation_table_do_not_end_it(void **state)
{
    (void)state;
    static const uint8_t bare[] = {1, DW_TAG_const_type, DW_CHILDREN_no, 0, 0};
    static const uint8_t implicit[] = {
        0x80, 1, DW_TAG_member, DW_CHILDREN_no, DW_AT_decl_line, DW_FORM_implicit_const, 0, 0, 0};
    uint8_t bytes[64 * 1024] = {0};
    size_t size = 0;
    for (; size < sizeof bytes / 2; size += sizeof bare + sizeof implicit) {
        memcpy(bytes + size, bare, sizeof bare);
        memcpy(bytes + size + sizeof bare, implicit, sizeof implicit);
    }
    struct elf_file file = {.descriptor = -1, .memory = bytes, .size = sizeof bytes};
    struct section section;
    assert_true(section_open(&section, &file, &(Elf64_Shdr){.sh_size = sizeof bytes}));
    assert_int_equal(dwarf_fill_abbreviations(&section, 0), size + 1);
    assert_memory_equal(section.bytes, bytes, size);
    section_close(&section);
}

/* The second reader's stream is all zeros, so only the cache can serve it. */
static void blocks_that_were_passed_on_the_way_are_kept_too(void **state)
{
    struct packed packed = pack((uintptr_t)*state);
    struct disk_cache cache;
    struct error error;
    require(disk_cache_init(&cache, scratch_text("%s/cache", scratch_folder()), 64 << 20, &error),
            "%s", error.message);
    const char *path = scratch_text("%s/packed", scratch_folder());
    uint8_t *stored = packed.file.memory;
    for (size_t offset = SIZE - 1; offset; offset = offset == SIZE - 1 ? SIZE / 3 : 0) {
        scratch_write(path, stored, packed.file.size);
        struct elf_file file = {.descriptor = open(path, O_RDONLY | O_CLOEXEC),
                                .size = packed.file.size,
                                .build_id.size = 1,
                                .disk = &cache};
        struct section section;
        assert_true(section_open(&section, &file, &packed.header));
        assert_true(section_fill(&section, offset, READ_MAX));
        assert_int_equal(section.bytes[offset], packed.plain[offset]);
        section_close(&section);
        close(file.descriptor);
        memset(stored + sizeof(Elf64_Chdr), 0, packed.file.size - sizeof(Elf64_Chdr));
    }
    free(stored);
    free(packed.plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_compressed_section_is_read_in_any_order, (void *)ZLIB),
        cmocka_unit_test_prestate(a_compressed_section_is_read_in_any_order, (void *)ZSTD),
        cmocka_unit_test_prestate(a_cut_stream_is_read_up_to_the_cut, (void *)ZLIB),
        cmocka_unit_test_prestate(a_cut_stream_is_read_up_to_the_cut, (void *)ZSTD),
        cmocka_unit_test_prestate(blocks_that_were_passed_on_the_way_are_kept_too, (void *)ZLIB),
        cmocka_unit_test_prestate(blocks_that_were_passed_on_the_way_are_kept_too, (void *)ZSTD),
        cmocka_unit_test(seeks_earn_checkpoints_that_can_be_taken_back),
        cmocka_unit_test(zeros_inside_an_abbreviation_table_do_not_end_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
