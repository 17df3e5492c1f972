#include "instrument/unwind/file_view.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"

struct file_view file_view_open(int descriptor, size_t size)
{
    struct stat status = {0};
    if (size == FILE_VIEW_WHOLE) {
        system_call(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH);
        size = (size_t)status.st_size;
    }
    own_memory_begin_flux();
    long start = memory_locks_map(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start >= 0)
        return (struct file_view){(uintptr_t)start, size};
    own_memory_end_flux(NULL);
    return (struct file_view){0};
}

void file_view_close(struct file_view *view)
{
    if (view->size) {
        system_call(SYS_munmap, view->start, view->size);
        own_memory_end_flux(NULL);
    }
    view->size = 0;
}

/* Each page is checked first, in case the file has been cut short. */
bool file_view_read(const struct file_view *view, uint64_t offset, void *to, size_t size)
{
    return offset <= view->size && size <= view->size - offset &&
           memory_copy(MEMORY_STEADY, to, view->start + offset, size);
}

static bool read_header(const struct file_view *view, const ElfW(Ehdr) * start, size_t number,
                        ElfW(Shdr) * section)
{
    return file_view_read(view, start->e_shoff + number * sizeof *section, section,
                          sizeof *section);
}

bool file_view_section(const struct file_view *view, const char *name, ElfW(Shdr) * section)
{
    ElfW(Ehdr) start = {0};
    ElfW(Shdr) names = {0};
    if (!file_view_read(view, 0, &start, sizeof start) || start.e_shstrndx >= start.e_shnum ||
        !read_header(view, &start, start.e_shstrndx, &names))
        return false;
    size_t size = strlen(name) + 1;
    /* From the end, where the sections that are not loaded lie. */
    for (size_t number = start.e_shnum; --number > 0;) {
        char found[16] = "";
        if (!read_header(view, &start, number, section))
            return false;
        if (section->sh_type != SHT_NOBITS && section->sh_size &&
            file_view_read(view, names.sh_offset + section->sh_name, found, size) &&
            memcmp(found, name, size) == 0)
            return true;
    }
    return false;
}
