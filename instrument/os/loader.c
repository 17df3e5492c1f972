#include "instrument/os/loader.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "instrument/os/link_maps.h"
#include "instrument/os/own_memory.h"
#include "instrument/os/system.h"
#include "instrument/segment/attachment.h"

/* glibc's struct dl_find_object and its function, from 2.35 on. */
struct found_object {
    uint64_t flags;
    uintptr_t start, end, link_map, unwind_table;
    uint64_t reserved[7];
};
int newer_find_object(uintptr_t address, struct found_object *found) __asm__("_dl_find_object")
    __attribute__((weak));

bool loader_find(uintptr_t address, struct loaded_module *module)
{
    if (!newer_find_object)
        return link_maps_find(address, module);
    struct found_object found;
    if (newer_find_object(address, &found) != 0)
        return false;
    *module = (struct loaded_module){found.start, found.end, found.unwind_table, found.link_map};
    return true;
}

void *loader_module_of(const void *address)
{
    struct loaded_module found;
    return loader_find((uintptr_t)address, &found) ? (void *)found.link_map : NULL;
}

bool loader_libc_holds(const void *address)
{
    return loader_module_of(address) == loader_module_of(gnu_get_libc_version);
}

bool loader_holds(const void *address)
{
    struct loaded_module found;
    return address && loader_find((uintptr_t)address, &found) && found.start == getauxval(AT_BASE);
}

bool loader_brought_us_late(void)
{
    const struct link_map *own = loader_module_of(loader_brought_us_late);
    /* No strcmp: a sanitizer's may not be ready for calls yet. */
    const volatile char *name = own ? own->l_name : "";
    size_t same = 0;
    while (same < sizeof ATTACH_LIBRARY && name[same] == ATTACH_LIBRARY[same])
        same++;
    return same == sizeof ATTACH_LIBRARY;
}

/* Go's linker puts this mark among the writable data, where no flag removes it. */
__attribute__((no_sanitize("address"))) static bool has_go_mark(const char *data, size_t size)
{
    static const char mark[] = "\xff Go buildinf:";
    for (size_t at = -(uintptr_t)data % 16; at + sizeof mark <= size; at += 16) {
        size_t same = 0;
        while (same < sizeof mark - 1 && data[at + same] == mark[same])
            same++;
        if (same == sizeof mark - 1)
            return true;
    }
    return false;
}

bool loader_holds_go(const void *address)
{
    struct loaded_module found;
    if (!loader_find((uintptr_t)address, &found))
        return false;
    const struct link_map *module = (const struct link_map *)found.link_map;
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM);
    if (module != _r_debug.r_map) {
        const ElfW(Ehdr) *file = (const ElfW(Ehdr) *)found.start;
        if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0)
            return false;
        headers = (const ElfW(Phdr) *)((const char *)file + file->e_phoff);
        count = file->e_phnum;
    }
    for (size_t i = 0; i < count; i++) {
        if (headers[i].p_type == PT_LOAD && headers[i].p_flags & PF_W &&
            has_go_mark((const char *)(module->l_addr + headers[i].p_vaddr), headers[i].p_filesz))
            return true;
    }
    return false;
}

void loader_claim_module(const void *address)
{
    struct loaded_module found;
    if (loader_find((uintptr_t)address, &found))
        own_memory_add((void *)found.start, found.end - found.start);
}

static bool needs(const struct link_map *user, const struct link_map *module)
{
    const char *names = NULL, *slash = strrchr(module->l_name, '/');
    for (const ElfW(Dyn) *entry = user->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
    }
    for (const ElfW(Dyn) *entry = user->l_ld; names && slash && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_NEEDED && strcmp(names + entry->d_un.d_val, slash + 1) == 0)
            return true;
    }
    return false;
}

enum { MOST_OWN_MODULES = 96 };

/* For each module that we have loaded, where the loader will read the size of its destructors'
 * list. None is ever unloaded. */
static ElfW(Xword) * _Atomic destructor_sizes[MOST_OWN_MODULES];
static _Atomic size_t own_module_count;

static void note_destructors(const struct link_map *module)
{
    for (ElfW(Dyn) *entry = module->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_FINI_ARRAYSZ && own_module_count < MOST_OWN_MODULES)
            destructor_sizes[own_module_count++] = &entry->d_un.d_val;
    }
}

void loader_skip_own_destructors(void)
{
    for (size_t i = 0; i < own_module_count; i++) {
        ElfW(Xword) *size = destructor_sizes[i];
        if (size && system_call(SYS_mprotect, system_page_start((uintptr_t)size), SYSTEM_PAGE,
                                PROT_READ | PROT_WRITE) == 0)
            *size = 0;
    }
}

/* The loader appends a new library to its list, and then those that it brought in. This runs under
 * the lock of that list. */
static int claim_with_dependencies(struct dl_phdr_info *unused, size_t size, void *handle)
{
    (void)unused, (void)size;
    const struct link_map *first = handle;
    for (const struct link_map *module = first; module; module = module->l_next) {
        const struct link_map *user = first;
        while (user != module && !needs(user, module))
            user = user->l_next;
        if (user == module && module != first)
            break;
        loader_claim_module(module->l_ld);
        note_destructors(module);
    }
    return 1;
}

void *loader_open_own(const char *path, int flags)
{
    OWN_MEMORY_IN_FLUX;
    bool is_new = !dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *handle = dlopen(path, flags);
    if (handle && is_new)
        dl_iterate_phdr(claim_with_dependencies, handle);
    return handle;
}

static void *open_beside(const char *file, const char *name, int flags)
{
    static const char *const subfolders[] = {"smolder/", ""};
    const char *slash = strrchr(file, '/');
    void *handle = NULL;
    for (size_t i = 0; slash && !handle && i < sizeof subfolders / sizeof *subfolders; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s/%s%s", (int)(slash - file), file, subfolders[i],
                     name) < (int)sizeof path)
            handle = loader_open_own(path, flags);
    }
    return handle;
}

/* We may have been loaded through a link, as always by way of $LIB. */
void *loader_open_beside_us(const char *name, int flags)
{
    Dl_info own;
    char real[PATH_MAX];
    if (!dladdr((void *)loader_open_own, &own) || !own.dli_fname)
        return NULL;
    void *handle = open_beside(own.dli_fname, name, flags);
    if (handle || loader_brought_us_late() || !realpath(own.dli_fname, real))
        return handle;
    return open_beside(real, name, flags);
}
