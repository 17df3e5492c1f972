#include "instrument/unwind/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/appender.h"
#include "base/deleted_path.h"
#include "instrument/os/system.h"
#include "instrument/unwind/file_view.h"
#include "instrument/unwind/maps_file.h"

enum { PATH_SIZE = sizeof((struct module_description *)0)->path };

static struct module_description program;
static struct file_key program_key;
static char first_folder[PATH_SIZE];
static uintptr_t vdso;

static void join(char *path, const char *folder, const char *name)
{
    struct appender out = appender_on(path, PATH_SIZE);
    if (name[0] != '/') {
        while (name[0] == '.' && name[1] == '/')
            name += 2;
        append_text(&out, folder);
        append_text(&out, strcmp(folder, "/") != 0 ? "/" : "");
    }
    append_text(&out, name);
}

static void current_folder(char *folder)
{
    folder[0] = '\0';
    if (system_call(SYS_getcwd, folder, PATH_SIZE) <= 0 || folder[0] != '/')
        folder[0] = '\0';
}

static int open_file(const char *path)
{
    return (int)system_call(SYS_openat, AT_FDCWD, path,
                            O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* All zero is no file. */
struct status {
    uint64_t inode, size;
    int64_t modified_ns;
};

static struct status status_at(int folder, const char *path)
{
    struct stat status = {0};
    if (system_call(SYS_newfstatat, folder, path, &status, path[0] ? 0 : AT_EMPTY_PATH) != 0 ||
        !S_ISREG(status.st_mode))
        return (struct status){0};
    return (struct status){status.st_ino, (uint64_t)status.st_size,
                           status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec};
}

static void note_status(struct module_description *description, struct status status)
{
    description->inode = status.inode;
    description->size = status.size;
    description->modified_ns = status.modified_ns;
}

static bool has_build_id(int file, const struct module_description *description,
                         const struct file_key *key)
{
    uint8_t found[sizeof description->build_id] = {0};
    size_t size = description->build_id_size;
    if (!size)
        return false;
    struct file_view view = file_view_open(file, key->build_id_offset + size);
    bool has = file_view_read(&view, key->build_id_offset, found, size) &&
               memcmp(found, description->build_id, size) == 0;
    file_view_close(&view);
    return has;
}

static int open_if_same(const char *path, const struct module_description *description,
                        const struct file_key *key)
{
    /* Merely opening a device or a pipe has effects, and a link may lead to one by now. */
    int file = path[0] == '/' && status_at(AT_FDCWD, path).inode ? open_file(path) : -ENOENT;
    if (file < 0)
        return file;
    struct status status = status_at(file, "");
    if ((status.inode == description->inode && status.size == description->size &&
         status.modified_ns == description->modified_ns) ||
        has_build_id(file, description, key))
        return file;
    system_call(SYS_close, file);
    return -ESTALE;
}

int paths_open(const struct module_description *description, const struct file_key *key)
{
    int file = open_if_same(key->link, description, key);
    return file >= 0 ? file : open_if_same(description->path, description, key);
}

struct mapped_file {
    uintptr_t address;
    char *path;
    uint64_t inode;
};

static bool note_mapped_file(const struct maps_line *line, void *context)
{
    struct mapped_file *file = context;
    if (file->address < line->start || file->address >= line->end || !line->path)
        return false;
    join(file->path, "", line->path);
    cut_deleted_mark(file->path);
    file->inode = line->inode;
    return true;
}

/* The kernel knows the file whatever the working folder was, and whatever became of its name. */
static bool read_maps(uintptr_t address, char found[PATH_SIZE], uint64_t *inode)
{
    struct mapped_file file = {address, found, *inode};
    bool is_mapped = maps_file_search(note_mapped_file, &file);
    *inode = file.inode;
    return is_mapped;
}

/* An overlay may put a layer's number in the high bits of what stat tells, and not in the maps. */
static bool note_if_mapped(struct module_description *description, const char *path, uint64_t inode)
{
    struct status status = path[0] == '/' ? status_at(AT_FDCWD, path) : (struct status){0};
    bool is_mapped = status.inode && (uint32_t)status.inode == (uint32_t)inode;
    if (is_mapped)
        note_status(description, status);
    return is_mapped;
}

/* Such a name means another file to each process, and soon to this one. */
static bool is_descriptor_link(const char *name)
{
    return (strncmp(name, "/proc/", 6) == 0 || strncmp(name, "/dev/", 5) == 0) &&
           strstr(name, "/fd/");
}

static bool describe_from_maps(struct module_description *description, struct file_key *key,
                               const struct library_clues *clues)
{
    const char *name = clues->name;
    uint64_t inode = 0;
    if (!read_maps(clues->code, description->path, &inode))
        return false;
    /* Another library may have lain at that address for just as long as the maps were read. */
    if (clues->may_be_unloaded && (uint32_t)status_at(AT_FDCWD, name).inode != (uint32_t)inode)
        return false;
    if (is_descriptor_link(name)) {
        if (strlen(name) < sizeof key->link && note_if_mapped(description, name, inode))
            memcpy(key->link, name, strlen(name) + 1);
    } else if (note_if_mapped(description, name, inode)) {
        join(description->path, "", name);
    }
    if (!description->inode)
        note_if_mapped(description, description->path, inode);
    return true;
}

static bool is_script(const char *path)
{
    char start[2] = "";
    long file = system_call(SYS_openat, AT_FDCWD, path, O_CLOEXEC | O_NONBLOCK);
    if (file >= 0) {
        system_call(SYS_read, file, start, sizeof start);
        system_call(SYS_close, file);
    }
    return start[0] == '#' && start[1] == '!';
}

/* QEMU without a kernel of its own puts the program behind this link, but not behind a thread's. */
static bool is_emulator(const char *kernels_program)
{
    char path[PATH_SIZE] = "";
    return system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_SIZE - 1) > 0 &&
           strcmp(path, kernels_program) != 0;
}

void paths_prepare(uintptr_t code)
{
    static const char link[] = "/proc/thread-self/exe";
    vdso = getauxval(AT_SYSINFO_EHDR);
    current_folder(first_folder);
    /* When the loader is run as a command, the kernel takes it for the program, as it does
     * Valgrind. */
    bool through_loader = !getauxval(AT_BASE) || processor_is_valgrind();
    if (!through_loader &&
        system_call(SYS_readlinkat, AT_FDCWD, link, program.path, PATH_SIZE - 1) > 0 &&
        !is_emulator(program.path)) {
        cut_deleted_mark(program.path);
        note_status(&program, status_at(AT_FDCWD, link));
        memcpy(program_key.link, link, sizeof link);
    } else if (!describe_from_maps(&program, &program_key,
                                   &(struct library_clues){"", .code = code})) {
        const char *name = (const char *)getauxval(AT_EXECFN);
        if (!name || through_loader || is_script(name))
            name = program_invocation_name;
        join(program.path, first_folder, name);
        note_status(&program, status_at(AT_FDCWD, program.path));
    }
}

void paths_describe_program(struct module_description *description, struct file_key *key)
{
    join(description->path, "", program.path);
    note_status(description, (struct status){program.inode, program.size, program.modified_ns});
    memcpy(key->link, program_key.link, sizeof key->link);
}

/* Takes the file at `name` if it is of the module's build, or else on trust. */
static bool describe_by_name(struct module_description *description, const struct file_key *key,
                             const char *folder, const char *name, bool on_trust)
{
    join(description->path, folder, name);
    if (on_trust && !description->build_id_size) {
        note_status(description, status_at(AT_FDCWD, description->path));
    } else if (description->build_id_size) {
        int file = open_if_same(description->path, description, key);
        if (file >= 0) {
            note_status(description, status_at(file, ""));
            system_call(SYS_close, file);
        }
    }
    return description->inode;
}

void paths_describe_library(struct module_description *description, struct file_key *key,
                            const struct library_clues *clues)
{
    const char *name = clues->name;
    if (vdso && clues->code - vdso < SYSTEM_PAGE) {
        memcpy(description->path, "[vdso]", sizeof "[vdso]");
        return;
    }
    /* The maps of a large program take long to read. */
    if ((name[0] == '/' && !is_descriptor_link(name) &&
         describe_by_name(description, key, "", name, false)) ||
        describe_from_maps(description, key, clues))
        return;
    /* The program may have changed folder since it loaded the library. */
    char folder[PATH_SIZE] = "";
    current_folder(folder);
    if (clues->loaded_at_start ||
        !describe_by_name(description, key, folder, name, clues->is_fresh))
        describe_by_name(description, key, first_folder, name, clues->is_fresh);
}
