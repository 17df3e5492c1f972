/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "agent/symbols/elf_file.h"
#include "agent/symbols/spans.h"

/* Adds a span for each entry that can be read, and sorts them. */
void unwind_entries_load(struct spans *entries, const struct elf_file *file);
