#include "agent/symbols/unwind_entries.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/frame_index.h"

struct index_pair {
    int32_t start, entry;
};

/* 0 for the variable-length encodings, which compilers do not use for addresses. */
static size_t encoded_size(uint8_t encoding)
{
    switch (encoding & 7) {
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t decode(const uint8_t *bytes, uint8_t encoding)
{
    if (encoded_size(encoding) == 8) {
        uint64_t wide;
        memcpy(&wide, bytes, sizeof wide);
        return wide;
    }
    int32_t narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    return encoding & DW_EH_PE_signed ? (uint64_t)(int64_t)narrow : (uint32_t)narrow;
}

/* False at the end, or at damage. */
static bool read_entry(struct section *frames, uint64_t offset, Dwarf_Off *next,
                       Dwarf_CFI_Entry *entry)
{
    const unsigned char *ident = (const unsigned char *)elf_getident(frames->file->elf, NULL);
    Elf_Data data = {.d_buf = frames->bytes, .d_size = frames->size, .d_type = ELF_T_BYTE};
    uint32_t length;
    return ident && section_copy(frames, offset, &length, sizeof length) &&
           section_fill(frames, offset, sizeof length + (uint64_t)length) &&
           dwarf_next_cfi(ident, &data, true, offset, next, entry) == 0 && *next > offset;
}

/* How the entries that share the common entry at `offset` write their addresses. */
static uint8_t address_encoding(struct section *frames, Dwarf_Off offset)
{
    Dwarf_CFI_Entry entry;
    if (!read_entry(frames, offset, &(Dwarf_Off){0}, &entry) || !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;
    const char *letter = entry.cie.augmentation;
    if (*letter != 'z' || !strchr(letter, 'R'))
        return DW_EH_PE_absptr;
    for (size_t at = 0; *++letter && at < entry.cie.augmentation_data_size;) {
        uint8_t encoding = entry.cie.augmentation_data[at];
        if (*letter == 'R')
            return encoding;
        if (*letter == 'P')
            at += 1 + encoded_size(encoding);
        else if (*letter == 'L')
            at++;
    }
    return DW_EH_PE_omit;
}

/* Empty if it covers no code, or cannot be read. */
static struct span extent_of(struct unwind_entries *entries, const Dwarf_CFI_Entry *entry)
{
    if (dwarf_cfi_cie_p(entry))
        return (struct span){0};
    uint8_t encoding = address_encoding(&entries->frames, entry->fde.CIE_pointer);
    ptrdiff_t size = encoded_size(encoding);
    bool is_relative = (encoding & 0xf0) == DW_EH_PE_pcrel;
    if (size == 0 || entry->fde.end - entry->fde.start < 2 * size ||
        (!is_relative && encoding & 0xf0))
        return (struct span){0};
    uint64_t start = decode(entry->fde.start, encoding);
    if (is_relative)
        start += entries->frames_address + (entry->fde.start - entries->frames.bytes);
    return (struct span){.low = start, .high = start + decode(entry->fde.start + size, encoding)};
}

static void load_all(struct unwind_entries *entries)
{
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; read_entry(&entries->frames, at, &next, &entry); at = next) {
        struct span extent = extent_of(entries, &entry);
        if (!spans_add(&entries->all, extent.low, extent.high, 0))
            break;
    }
    spans_sort(&entries->all);
    section_close(&entries->frames);
}

static bool open_index(struct unwind_entries *entries, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".eh_frame_hdr");
    struct frame_index_header header;
    if (!section_open(&entries->index, file, section))
        return false;
    if (section_copy(&entries->index, 0, &header, sizeof header) && frame_index_is_usual(&header) &&
        header.count <= (entries->index.size - sizeof header) / sizeof(struct index_pair))
        entries->index_count = header.count;
    entries->index_address = section->sh_addr;
    if (!entries->index_count)
        section_close(&entries->index);
    return entries->index_count;
}

static void open_sections(struct unwind_entries *entries, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
    entries->is_open = true;
    if (!section_open(&entries->frames, file, section))
        return;
    entries->frames_address = section->sh_addr;
    if (!open_index(entries, file))
        load_all(entries);
}

static struct index_pair pair_at(struct unwind_entries *entries, uint32_t number)
{
    struct index_pair pair = {0};
    section_copy(&entries->index, sizeof(struct frame_index_header) + number * sizeof pair, &pair,
                 sizeof pair);
    return pair;
}

static bool search_index(struct unwind_entries *entries, uint64_t address, struct span *found)
{
    uint32_t first = 0, end = entries->index_count;
    while (first < end) {
        uint32_t middle = first + (end - first) / 2;
        if (entries->index_address + pair_at(entries, middle).start <= address)
            first = middle + 1;
        else
            end = middle;
    }
    /* An empty function starts where the next one does. */
    enum { MOST_EMPTY = 64 };
    for (uint32_t number = end; number-- > 0 && end - number <= MOST_EMPTY;) {
        uint64_t entry_address = entries->index_address + pair_at(entries, number).entry;
        Dwarf_CFI_Entry entry;
        if (!read_entry(&entries->frames, entry_address - entries->frames_address, &(Dwarf_Off){0},
                        &entry))
            return false;
        *found = extent_of(entries, &entry);
        if (found->low < found->high)
            return found->low <= address && address < found->high;
    }
    return false;
}

bool unwind_entries_find(struct unwind_entries *entries, const struct elf_file *file,
                         uint64_t address, struct span *entry)
{
    if (!entries->is_open && file)
        open_sections(entries, file);
    if (entries->index_count)
        return search_index(entries, address, entry);
    const struct span *found = spans_find(&entries->all, address, NULL);
    if (found)
        *entry = *found;
    return found;
}

void unwind_entries_shed_pages(struct unwind_entries *entries)
{
    section_shed(&entries->frames);
    section_shed(&entries->index);
}

void unwind_entries_clear(struct unwind_entries *entries)
{
    section_close(&entries->frames);
    section_close(&entries->index);
    spans_clear(&entries->all);
    *entries = (struct unwind_entries){0};
}

size_t unwind_entries_bytes(const struct unwind_entries *entries)
{
    return section_bytes(&entries->frames) + section_bytes(&entries->index) +
           spans_bytes(&entries->all);
}
