#include "agent/symbols/unwind_entries.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "agent/symbols/section.h"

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

/* How the entries that share the common entry at `offset` write their addresses. */
static uint8_t address_encoding(const unsigned char *ident, Elf_Data *data, Dwarf_Off offset)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    if (offset >= data->d_size || dwarf_next_cfi(ident, data, true, offset, &next, &entry) != 0 ||
        !dwarf_cfi_cie_p(&entry))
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

void unwind_entries_load(struct spans *entries, const struct elf_file *file)
{
    const Elf64_Shdr *header = elf_file_section(file, ".eh_frame");
    const unsigned char *ident = (const unsigned char *)elf_getident(file->elf, NULL);
    struct section frames;
    if (!ident || !header || !section_open(&frames, file, header))
        return;
    Elf_Data data = {.d_buf = frames.bytes, .d_size = frames.size, .d_type = ELF_T_BYTE};
    bool good = section_fill(&frames, 0, frames.size);
    for (Dwarf_Off at = 0, next; good; at = next) {
        Dwarf_CFI_Entry entry;
        if (dwarf_next_cfi(ident, &data, true, at, &next, &entry) != 0 || next <= at)
            break;
        if (dwarf_cfi_cie_p(&entry))
            continue;
        uint8_t encoding = address_encoding(ident, &data, entry.fde.CIE_pointer);
        ptrdiff_t size = encoded_size(encoding);
        if (size == 0 || entry.fde.end - entry.fde.start < 2 * size)
            continue;
        uint64_t start = decode(entry.fde.start, encoding);
        if ((encoding & 0xf0) == DW_EH_PE_pcrel)
            start += header->sh_addr + (entry.fde.start - frames.bytes);
        else if (encoding & 0xf0)
            continue;
        good = spans_add(entries, start, start + decode(entry.fde.start + size, encoding), 0);
    }
    spans_sort(entries);
    section_close(&frames);
}
