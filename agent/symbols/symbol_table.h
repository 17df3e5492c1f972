/* The functions in one .symtab or .dynsym. All zero is an empty table. */
#pragma once

#include "agent/symbols/section.h"
#include "agent/symbols/spans.h"

struct symbol_table {
    struct spans functions;
    struct section names;
};

/* A missing or damaged table comes out empty. */
void symbol_table_load(struct symbol_table *table, const struct elf_file *file, const char *name);
void symbol_table_clear(struct symbol_table *table);

/* The best name of the function that holds `address`, or NULL. Valid until `names` is shed. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address);
/* The same, among symbols that start at `address` and have no size. */
const char *symbol_table_find_unsized(struct symbol_table *table, uint64_t address);
/* The same, for the indirect function whose resolver is at `address`. */
const char *symbol_table_find_indirect(struct symbol_table *table, uint64_t address);
