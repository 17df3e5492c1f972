/* One program or library: the files that describe it, and the tables read from them. */
#pragma once

#include "agent/symbols/answer_index.h"
#include "agent/symbols/debug_info.h"
#include "agent/symbols/debug_search.h"
#include "agent/symbols/got.h"
#include "agent/symbols/symbol_cache.h"
#include "agent/symbols/symbol_table.h"
#include "agent/symbols/unwind_entries.h"

enum module_role {
    ROLE_PROGRAM, /* the ELF file itself */
    ROLE_DEBUG,
    ROLE_ALT,     /* what dwz moved out of the debug data */
    ROLE_EXPORTS, /* stands in for an ELF file that is gone */
    ROLE_PACKAGE, /* of split DWARF, if the program has sent one */
    ROLE_COUNT
};

enum { MODULE_TABLES = 3, MODULE_RESOLVE_TRIES = 2 };

struct module {
    /* Which module it is. */
    char *path;
    struct build_id build_id;
    uint64_t inode, size;
    int64_t modified_ns;

    struct elf_file *files[ROLE_COUNT];
    bool searched; /* for the debug files that are missing */
    /* As the search was told; the files of split DWARF are looked for as they are needed. */
    char *debug_folders;
    bool open_paths;
    bool has_warned_of_split_file;

    /* Read when first needed. */
    struct symbol_table tables[MODULE_TABLES];
    bool table_loaded[MODULE_TABLES];
    struct elf_file *embedded;
    struct debug_info *debug_info;
    struct unwind_entries unwind_entries;
    struct got got;
    bool may_be_incomplete; /* memory or a read failed while these were filled */
    struct answer_index stored;
};

struct module_holdings {
    bool program, symtab, dwarf, package;
};

struct module_holdings module_holdings(const struct module *module);
/* Whether `file`, if it matches, tells more than a module with these holdings knows. */
bool module_holdings_lack(struct module_holdings holdings, const struct elf_file *file);

enum module_verdict { OFFER_TAKEN, OFFER_NOT_NEEDED, OFFER_REFUSED };

/* Takes or closes `file`. */
enum module_verdict module_offer(struct module *module, struct elf_file *file);
/* Whether the offer may have to read all of `file`, for its checksum. */
bool module_offer_is_slow(const struct module *module, const struct elf_file *file);
/* Looks on the disk for missing debug files, once. */
void module_search(struct module *module, const char *folders, bool open_paths);
/* Shows `visitor` where the first debug file that is missing would be looked for. */
void module_visit_places(const struct module *module, const char *folders, bool open_paths,
                         const struct debug_visitor *visitor);
/* That file's build id. False if it has none, or no file is missing. */
bool module_missing_build_id(const struct module *module, struct build_id *id);
/* Checks again each file that was written to. False if there was none; otherwise what was read
 * since the last check may be wrong. Counts the files that no longer match in `refused`. */
bool module_recheck(struct module *module, uint64_t *refused);
size_t module_descriptors(const struct module *module);

/* Adds the answer for a new address or question to `cache`, memory permitting. False if a file was
 * written to meanwhile, as module_recheck tells: search and try again then. */
bool module_resolve(struct module *module, uint64_t address, struct symbol_cache *cache,
                    uint64_t *refused);
/* Whether any run would work out the answers so far from the same files. */
bool module_answers_are_repeatable(const struct module *module);
/* In ascending order of this, lookups read each unit once and the file from front to back. In
 * order of address they do not, as a unit's cold code is far from the rest. Search first. */
uint64_t module_order(struct module *module, uint64_t address);
/* "libfoo.so+0x1a40". */
void module_name_address(const struct module *module, uint64_t address, char *out, size_t size);

/* These read what they need. What they give lasts until the module is shed. */
struct module_function {
    uint64_t start, end;
    const char *symbol; /* NULL if only an unwind entry tells of it */
};
bool module_find_function(struct module *module, uint64_t address,
                          struct module_function *function);
struct symbol_table *module_exports(struct module *module);
/* NULL if it has none. */
struct debug_info *module_debug_info(struct module *module);

/* Each level includes those before it, and costs more to undo. */
enum module_shedding { SHED_PAGES, SHED_UNITS, SHED_TABLES, SHED_FILES };
void module_shed(struct module *module, enum module_shedding level);
/* One C++ unit can fill the bound alone. Dropping it between two of its addresses would mean
 * reading it again at once, with the same peak. True if `address` is in the unit just read, and
 * `used_bytes` is not far over `bound_bytes`. */
bool module_stays_in_unit(const struct module *module, uint64_t address, size_t used_bytes,
                          size_t bound_bytes);
size_t module_bytes(const struct module *module);
