/* The programs built from fixtures/, and what they say about themselves. */
#pragma once

#include "agent/symbols/elf_file.h"
#include "agent/symbols/symbolizer.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

struct fixture {
    const char *path, *output;
    struct build_id build_id;
};

struct site {
    uint64_t address;
    uint32_t lines[3]; /* innermost first */
};

/* Runs it. Skips the test if the tools to build it were missing. */
struct fixture fixture_load(const char *name);
struct site fixture_site(const struct fixture *fixture, const char *label);
/* The file beside it whose name ends in `suffix`. */
const char *fixture_part(const struct fixture *fixture, const char *suffix);
/* Moves the fixture to a copy of it, alone in a new folder. */
void fixture_isolate(struct fixture *fixture);
/* As a process would describe it now. */
struct symbol_identity fixture_identity(const struct fixture *fixture);
struct symbol_file *fixture_acquire(struct symbolizer *symbolizer, const struct fixture *fixture);

/* Makes the folders that `to` needs. */
void copy_file(const char *from, const char *to);
void supply_path(struct symbolizer *symbolizer, struct symbol_file *file, const char *path);
struct symbolizer *create_symbolizer(struct symbolizer_options options);
/* The names at an address, innermost first: "inner < middle < outer". */
const char *names_at(struct symbolizer *symbolizer, struct symbol_file *file, uint64_t address);
size_t count_open_descriptors(void);

#define INLINED_C "inner < middle < outer"
#define INLINED_CXX \
    "shop::(anonymous namespace)::Till::ring < shop::Basket<int>::add < shop::Basket<int>::fill"

/* A test whose state is a fixture's name. */
#define WITH(test, name) \
    ((struct CMUnitTest){#test " (" name ")", test, NULL, NULL, (void *)(name)})
