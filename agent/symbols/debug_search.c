#include "agent/symbols/debug_search.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

/* A link section: a file's name, and then what identifies the file. */
struct link {
    char name[PATH_MAX];
    size_t size, name_size;
};

struct wanted {
    const struct build_id *build_id;
    const struct elf_file *program; /* for its checksum, when there is no build id */
    bool is_alt;
};

static bool read_link(const struct elf_file *file, const char *section, struct link *link)
{
    const Elf64_Shdr *header = file ? elf_file_section(file, section) : NULL;
    if (!header || header->sh_size > sizeof link->name ||
        !elf_file_read(file, header->sh_offset, link->name, header->sh_size))
        return false;
    link->size = header->sh_size;
    link->name_size = strnlen(link->name, link->size) + 1;
    return link->name_size < link->size;
}

static bool read_alt_link(const struct elf_file *debug, struct link *link, struct build_id *id)
{
    if (!read_link(debug, ".gnu_debugaltlink", link) || link->size - link->name_size > BUILD_ID_MAX)
        return false;
    id->size = link->size - link->name_size;
    memcpy(id->bytes, link->name + link->name_size, id->size);
    return true;
}

bool debug_alt_matches(const struct elf_file *debug, const struct elf_file *candidate)
{
    struct link link;
    struct build_id id;
    return read_alt_link(debug, &link, &id) && build_id_equal(&id, &candidate->build_id);
}

bool debug_link_matches(const struct elf_file *program, const struct elf_file *candidate)
{
    struct link link;
    uint32_t expected, checksum = 0;
    if (!read_link(program, ".gnu_debuglink", &link) ||
        roundup(link.name_size, 4) + sizeof expected > link.size)
        return false;
    memcpy(&expected, link.name + roundup(link.name_size, 4), sizeof expected);
    uint8_t chunk[32 * 1024];
    for (uint64_t at = 0; at < candidate->size; at += sizeof chunk) {
        size_t size = MIN(sizeof chunk, candidate->size - at);
        if (!elf_file_read(candidate, at, chunk, size))
            return false;
        checksum = crc32(checksum, chunk, size);
    }
    return checksum == expected;
}

/* Keeps the file at the path in `best`, if it is the wanted one and tells more. */
__attribute__((format(printf, 3, 4))) static void
try_path(struct elf_file **best, const struct wanted *wanted, const char *format, ...)
{
    if (*best && ((*best)->has_dwarf || wanted->is_alt))
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct elf_file *file = length > 0 && length < PATH_MAX ? elf_file_open(path) : NULL;
    if (file && (wanted->is_alt || file->has_dwarf || (file->has_symtab && !*best)) &&
        (wanted->build_id->size ? build_id_equal(wanted->build_id, &file->build_id)
                                : debug_link_matches(wanted->program, file))) {
        elf_file_close(*best);
        *best = file;
    } else {
        elf_file_close(file);
    }
}

/* Steps through a colon-separated list; `length` starts at 0. */
static bool next_folder(const char **folder, int *length)
{
    *folder += *length;
    *folder += strspn(*folder, ":");
    *length = strcspn(*folder, ":");
    return *length > 0;
}

static void try_build_id(struct elf_file **best, const struct wanted *wanted, const char *folder)
{
    if (wanted->build_id->size < 2)
        return;
    char hex[2 * BUILD_ID_MAX + 1];
    for (size_t i = 0; i < wanted->build_id->size; i++)
        snprintf(hex + 2 * i, 3, "%02x", wanted->build_id->bytes[i]);
    for (int length = 0; next_folder(&folder, &length);)
        try_path(best, wanted, "%.*s/.build-id/%.2s/%s.debug", length, folder, hex, hex + 2);
}

/* The folder that the file is really in, past symbolic links; else the one in `path`. */
static bool find_home(char home[PATH_MAX], const struct elf_file *file, const char *path)
{
    char self[64];
    snprintf(self, sizeof self, "/proc/thread-self/fd/%d", file->descriptor);
    ssize_t length = readlink(self, home, PATH_MAX - 1);
    if (length > 0)
        home[length] = '\0';
    else
        snprintf(home, PATH_MAX, "%s", path);
    char *slash = strrchr(home, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

struct elf_file *debug_search(const char *folders, const struct build_id *build_id,
                              const struct elf_file *program, const char *path)
{
    struct wanted wanted = {.build_id = build_id, .program = program};
    struct elf_file *best = NULL;
    try_build_id(&best, &wanted, folders);

    struct link link;
    if (!read_link(program, ".gnu_debuglink", &link) || strchr(link.name, '/'))
        return best;
    char home[PATH_MAX];
    bool has_home = path && find_home(home, program, path);
    if (has_home) {
        try_path(&best, &wanted, "%s/%s", home, link.name);
        try_path(&best, &wanted, "%s/.debug/%s", home, link.name);
    }
    for (int length = 0; next_folder(&folders, &length);) {
        if (has_home)
            try_path(&best, &wanted, "%.*s%s/%s", length, folders, home, link.name);
        try_path(&best, &wanted, "%.*s/%s", length, folders, link.name);
    }
    return best;
}

struct elf_file *debug_search_alt(const char *folders, const struct elf_file *debug,
                                  bool open_paths)
{
    struct link link;
    struct build_id id;
    if (!read_alt_link(debug, &link, &id))
        return NULL;
    struct wanted wanted = {.build_id = &id, .is_alt = true};
    struct elf_file *best = NULL;
    try_build_id(&best, &wanted, folders);

    /* Distributions keep these in .dwz, which may have been unpacked into any of the folders. */
    const char *shared = strstr(link.name, "/.dwz/");
    for (int length = 0; shared && !strstr(shared, "/../") && next_folder(&folders, &length);)
        try_path(&best, &wanted, "%.*s%s", length, folders, shared);
    char home[PATH_MAX];
    if (open_paths && link.name[0] == '/')
        try_path(&best, &wanted, "%s", link.name);
    else if (open_paths && find_home(home, debug, ""))
        try_path(&best, &wanted, "%s/%s", home, link.name);
    return best;
}
