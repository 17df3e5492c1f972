#include "agent/symbols/module_symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/symbols/code_facts.h"
#include "agent/symbols/debug_search.h"
#include "agent/symbols/function_names.h"
#include "agent/symbols/plt.h"
#include "base/log.h"

enum { TABLE_FULL, TABLE_EMBEDDED, TABLE_DYNAMIC };
enum { OVERDRAFT = 4 };

struct resolution {
    struct module *module;
    uint64_t address;
    struct symbol_cache *cache;
    bool wants_function; /* alone, as for QUESTION_FUNCTION */
};

static const struct elf_file *dwarf_file(const struct module *module)
{
    for (size_t role = ROLE_PROGRAM; role <= ROLE_DEBUG; role++) {
        if (module->files[role] && module->files[role]->has_dwarf)
            return module->files[role];
    }
    return NULL;
}

static const struct elf_file *symtab_file(const struct module *module)
{
    /* A program stripped of its local symbols still has a .symtab. */
    const struct elf_file *debug = module->files[ROLE_DEBUG];
    return debug && debug->has_symtab ? debug : module->files[ROLE_PROGRAM];
}

static bool is_go(const struct module *module)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    return program && program->is_go;
}

static bool is_same_file(const struct module *module, const struct elf_file *file)
{
    return (!module->inode || module->inode == file->inode) &&
           (!module->size || module->size == file->size) &&
           (!module->modified_ns || module->modified_ns == file->modified_ns);
}

/* The process may have missed a build id that its file has. */
static const struct build_id *known_build_id(const struct module *module)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    return module->build_id.size || !program ? &module->build_id : &program->build_id;
}

static bool matches(const struct module *module, const struct elf_file *file)
{
    const struct build_id *build_id = known_build_id(module);
    if (build_id->size && (file->build_id.size || !module->files[ROLE_PROGRAM]))
        return build_id_equal(build_id, &file->build_id);
    if (!module->files[ROLE_PROGRAM])
        return file->has_code && is_same_file(module, file);
    return debug_link_matches(module->files[ROLE_PROGRAM], file);
}

struct module_holdings module_holdings(const struct module *module)
{
    const struct elf_file *symbols = symtab_file(module);
    return (struct module_holdings){.program = module->files[ROLE_PROGRAM],
                                    .symtab = symbols && symbols->has_symtab,
                                    .dwarf = dwarf_file(module),
                                    .package = module->files[ROLE_PACKAGE]};
}

/* An unstripped copy may serve as a debug file. */
bool module_holdings_lack(struct module_holdings holdings, const struct elf_file *file)
{
    return ((file->has_code || file->is_exports) && !holdings.program) ||
           (file->is_package && !holdings.package) ||
           (!holdings.dwarf && (file->has_dwarf || (file->has_symtab && !holdings.symtab)));
}

static void install(struct module *module, enum module_role role, struct elf_file *file)
{
    module_shed(module, SHED_TABLES);
    elf_file_close(module->files[role]);
    module->files[role] = file;
}

enum module_verdict module_offer(struct module *module, struct elf_file *file)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    enum module_role role = ROLE_COUNT;
    enum module_verdict verdict = OFFER_NOT_NEEDED;
    if (file->is_exports) {
        if (!program && !module->files[ROLE_EXPORTS])
            role = ROLE_EXPORTS;
    } else if (file->is_package) {
        /* It has no build id, but each unit in it is checked. */
        if (!module->files[ROLE_PACKAGE])
            role = ROLE_PACKAGE;
    } else if (debug_alt_matches(dwarf_file(module), file)) {
        if (!module->files[ROLE_ALT])
            role = ROLE_ALT;
    } else if (program && elf_file_is_same(program, file)) {
        /* Another process has sent it already. */
    } else if (!matches(module, file)) {
        verdict = OFFER_REFUSED;
    } else if (module_holdings_lack(module_holdings(module), file)) {
        role = file->has_code && !program ? ROLE_PROGRAM : ROLE_DEBUG;
    }
    if (role == ROLE_COUNT) {
        elf_file_close(file);
        return verdict;
    }
    install(module, role, file);
    module->searched = false;
    return OFFER_TAKEN;
}

bool module_offer_is_slow(const struct module *module, const struct elf_file *file)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    return program && !(known_build_id(module)->size && file->build_id.size) &&
           !elf_file_is_same(program, file);
}

void module_search(struct module *module, const char *folders, bool open_paths)
{
    if (module->searched)
        return;
    module->searched = true;
    module->open_paths = open_paths;
    if (!module->debug_folders && folders)
        module->debug_folders = strdup(folders);
    if (!dwarf_file(module)) {
        struct elf_file *debug =
            debug_search(folders, known_build_id(module), module->files[ROLE_PROGRAM],
                         open_paths ? module->path : basename(module->path), NULL);
        if (debug)
            install(module, ROLE_DEBUG, debug);
    }
    if (dwarf_file(module) && !module->files[ROLE_ALT]) {
        struct elf_file *alt = debug_search_alt(folders, dwarf_file(module), open_paths, NULL);
        if (alt)
            install(module, ROLE_ALT, alt);
    }
}

void module_visit_places(const struct module *module, const char *folders, bool open_paths,
                         const struct debug_visitor *visitor)
{
    if (!dwarf_file(module))
        debug_search(folders, known_build_id(module), module->files[ROLE_PROGRAM],
                     open_paths ? module->path : basename(module->path), visitor);
    else if (!module->files[ROLE_ALT])
        debug_search_alt(folders, dwarf_file(module), open_paths, visitor);
}

bool module_missing_build_id(const struct module *module, struct build_id *id)
{
    if (dwarf_file(module))
        return !module->files[ROLE_ALT] && debug_alt_build_id(dwarf_file(module), id);
    *id = *known_build_id(module);
    return id->size > 0;
}

bool module_recheck(struct module *module, uint64_t *refused)
{
    bool any = false;
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        struct elf_file *old = module->files[role];
        if (!old || !elf_file_changed(old))
            continue;
        any = true;
        struct elf_file *fresh = elf_file_adopt(old->descriptor);
        old->descriptor = -1;
        /* It may only have been touched. */
        if (!fresh || fresh->size != old->size ||
            !build_id_equal(&fresh->build_id, &old->build_id)) {
            elf_file_close(fresh);
            fresh = NULL;
            module->searched = false;
            ++*refused;
        }
        install(module, role, fresh);
    }
    return any;
}

size_t module_descriptors(const struct module *module)
{
    size_t count = module->debug_info ? debug_info_descriptors(module->debug_info) : 0;
    for (size_t role = 0; role < ROLE_COUNT; role++)
        count += module->files[role] && module->files[role]->descriptor >= 0;
    return count;
}

static struct symbol_table *load_table(struct module *module, size_t index)
{
    struct symbol_table *table = &module->tables[index];
    if (module->table_loaded[index])
        return table;
    module->table_loaded[index] = true;
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    if (index == TABLE_FULL) {
        symbol_table_load(table, symtab_file(module), ".symtab");
    } else if (index == TABLE_DYNAMIC) {
        symbol_table_load(table, program ? program : module->files[ROLE_EXPORTS], ".dynsym");
    } else if (program && module->tables[TABLE_FULL].functions.count == 0) {
        module->embedded = elf_file_open_embedded(program);
        symbol_table_load(table, module->embedded, ".symtab");
    }
    return table;
}

/* Sets `table`, unless that is NULL, to the one that has the name. */
static const char *find_symbol(struct module *module, uint64_t address,
                               const char *(*find)(struct symbol_table *, uint64_t),
                               struct symbol_table **table)
{
    const char *name = NULL;
    for (size_t index = 0; index < MODULE_TABLES && !name; index++) {
        name = find(load_table(module, index), address);
        if (name && table)
            *table = &module->tables[index];
    }
    return name;
}

void module_name_address(const struct module *module, uint64_t address, char *out, size_t size)
{
    const char *slash = strrchr(module->path, '/'), *name = slash ? slash + 1 : module->path;
    snprintf(out, size, "%.255s+0x%" PRIx64, *name ? name : "[unknown]", question_subject(address));
}

static bool find_unwind_entry(struct module *module, uint64_t address, struct span *entry)
{
    return unwind_entries_find(&module->unwind_entries, module->files[ROLE_PROGRAM], address,
                               entry);
}

bool module_find_function(struct module *module, uint64_t address, struct module_function *function)
{
    struct symbol_table *table;
    function->symbol = find_symbol(module, address, symbol_table_find, &table);
    if (function->symbol)
        return symbol_table_find_extent(table, address, &function->start, &function->end);
    struct span entry;
    if (!find_unwind_entry(module, address, &entry))
        return false;
    *function = (struct module_function){.start = entry.low, .end = entry.high};
    return true;
}

struct symbol_table *module_exports(struct module *module)
{
    return load_table(module, TABLE_DYNAMIC);
}

struct debug_info *module_debug_info(struct module *module)
{
    struct split_places places = {module->debug_folders, module->path, module->open_paths,
                                  module->files[ROLE_PACKAGE]};
    if (!module->debug_info && dwarf_file(module))
        module->debug_info = debug_info_create(dwarf_file(module), module->files[ROLE_ALT], places);
    return module->debug_info;
}

static void draft_frame(void *context, const struct source_frame *source)
{
    const struct resolution *resolution = context;
    struct module *module = resolution->module;
    if (resolution->wants_function && source->inlined)
        return;
    /* The symbol table knows a function's public name; DWARF may know only an internal one. */
    struct symbol_table *table = NULL;
    const char *system_name =
        source->inlined ? NULL
                        : find_symbol(module, resolution->address, symbol_table_find, &table);
    if (!system_name)
        system_name = *source->linkage_name ? source->linkage_name : source->plain_name;

    char name[NAME_SIZE];
    if (!*system_name && source->inlined) {
        system_name = "[inlined]";
    } else if (!*system_name) {
        struct span entry;
        uint64_t start = find_unwind_entry(module, resolution->address, &entry)
                             ? entry.low
                             : resolution->address;
        system_name = find_symbol(module, start, symbol_table_find_unsized, &table);
        if (!system_name)
            module_name_address(module, start, name, sizeof name);
    }
    if (system_name)
        function_name(name, system_name, table, source, is_go(module));
    symbol_cache_draft(
        resolution->cache,
        &(struct symbol){.name = name,
                         .system_name = system_name ? system_name : name,
                         .file = source->file,
                         .line = resolution->wants_function ? source->start_line : source->line,
                         .start_line = source->start_line});
}

/* Names the function that `slot` points to. If that is unknown, names `address` by its offset. */
static void draft_import(struct module *module, uint64_t slot, uint64_t address, const char *suffix,
                         struct symbol_cache *cache)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    struct got_target found =
        program ? got_find(&module->got, program, slot) : (struct got_target){0};
    const char *target = found.name;
    if (found.resolver)
        target = find_symbol(module, found.resolver, symbol_table_find_indirect, NULL);
    char name[NAME_SIZE + sizeof "@plt"], system_name[sizeof name];
    if (target) {
        name_for_people(name, target, false);
        snprintf(name + strlen(name), sizeof "@plt", "%s", suffix);
        snprintf(system_name, sizeof system_name, "%.*s%s", (int)strcspn(target, "@"), target,
                 suffix);
    } else {
        module_name_address(module, address, name, sizeof name);
        memcpy(system_name, name, sizeof name);
    }
    symbol_cache_draft(cache,
                       &(struct symbol){.name = name, .system_name = system_name, .file = ""});
}

static void draft_answer(struct module *module, uint64_t question, struct symbol_cache *cache)
{
    uint64_t address = question_subject(question);
    struct plt_stub stub;
    if (question_kind(question) == QUESTION_IMPORT) {
        draft_import(module, address, address, "", cache);
        return;
    }
    if (module->files[ROLE_PROGRAM] && plt_find(module->files[ROLE_PROGRAM], address, &stub)) {
        draft_import(module, stub.slot, stub.start, "@plt", cache);
        return;
    }
    struct resolution resolution = {.module = module,
                                    .address = address,
                                    .cache = cache,
                                    .wants_function = question_kind(question) == QUESTION_FUNCTION};
    struct debug_info *info = module_debug_info(module);
    if (info && debug_info_lookup(info, address, draft_frame, &resolution))
        return;
    symbol_cache_discard(cache);
    draft_frame(&resolution,
                &(struct source_frame){.linkage_name = "", .plain_name = "", .file = ""});
}

static void warn_of_split_file(struct module *module)
{
    if (module->has_warned_of_split_file || !module->debug_info ||
        !debug_info_lacks_split_file(module->debug_info))
        return;
    module->has_warned_of_split_file = true;
    log_warn("%s has split DWARF, but a .dwo file is missing or of another build, so inlined "
             "functions are not shown; put its .dwo files or its .dwp package in a debug folder",
             module->path);
}

bool module_resolve(struct module *module, uint64_t address, struct symbol_cache *cache,
                    uint64_t *refused)
{
    struct code_facts facts;
    errno = 0; /* the readers make do with what they could get, and only this tells of it */
    if (question_is_about_code(address))
        code_facts_read(&facts, module, address);
    else
        draft_answer(module, address, cache);
    module->may_be_incomplete |= errno != 0;
    /* Checking afterwards also catches a write that came while we were reading. */
    if (module_recheck(module, refused)) {
        symbol_cache_discard(cache);
        return false;
    }
    warn_of_split_file(module);
    if (question_is_about_code(address))
        symbol_cache_keep_facts(cache, address, &facts);
    else
        symbol_cache_keep(cache, address);
    return true;
}

bool module_answers_are_repeatable(const struct module *module)
{
    /* The files of split DWARF are looked for as they are needed, so they may come and go. */
    return !module->may_be_incomplete &&
           !(module->debug_info && debug_info_met_split_unit(module->debug_info));
}

uint64_t module_order(struct module *module, uint64_t address)
{
    errno = 0;
    const struct debug_info *info = module_debug_info(module);
    module->may_be_incomplete |= errno != 0;
    return info ? debug_info_order(info, address) : address;
}

bool module_stays_in_unit(const struct module *module, uint64_t address, size_t used_bytes,
                          size_t bound_bytes)
{
    return used_bytes / OVERDRAFT <= bound_bytes && module->debug_info &&
           (question_is_about_code(address) ||
            debug_info_is_warm(module->debug_info, question_subject(address)));
}

void module_shed(struct module *module, enum module_shedding level)
{
    if (level < SHED_TABLES) {
        for (size_t index = 0; index < MODULE_TABLES; index++)
            section_shed(&module->tables[index].names);
        section_shed(&module->got.names);
        unwind_entries_shed_pages(&module->unwind_entries);
        if (module->debug_info)
            debug_info_shed_pages(module->debug_info);
        if (module->debug_info && level == SHED_UNITS)
            debug_info_shed_units(module->debug_info);
        return;
    }
    for (size_t index = 0; index < MODULE_TABLES; index++) {
        symbol_table_clear(&module->tables[index]);
        module->table_loaded[index] = false;
    }
    elf_file_close(module->embedded);
    module->embedded = NULL;
    debug_info_destroy(module->debug_info);
    module->debug_info = NULL;
    unwind_entries_clear(&module->unwind_entries);
    got_clear(&module->got);
    module->may_be_incomplete = false;
    answer_index_clear(&module->stored);
    if (level < SHED_FILES)
        return;
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        elf_file_close(module->files[role]);
        module->files[role] = NULL;
    }
    module->searched = false;
    free(module->debug_folders);
    module->debug_folders = NULL;
}

size_t module_bytes(const struct module *module)
{
    size_t bytes = unwind_entries_bytes(&module->unwind_entries) + got_bytes(&module->got) +
                   answer_index_bytes(&module->stored);
    for (size_t index = 0; index < MODULE_TABLES; index++)
        bytes += symbol_table_bytes(&module->tables[index]);
    if (module->embedded)
        bytes += module->embedded->size;
    return bytes + (module->debug_info ? debug_info_bytes(module->debug_info) : 0);
}
