#include "instrument/embed/module_pins.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/recorder/module_files.h"
#include "instrument/unwind/file_view.h"
#include "instrument/unwind/unwind.h"

/* The copy of a deleted file is memory of the program's. */
enum { MOST_COPIED_BYTES = 256 << 20 };
enum { UNDECIDED, UNPINNED };

/* One of the above, or the page's address. */
static _Atomic uintptr_t pins[FRAME_MAX_MODULES];
static _Atomic uint32_t next_to_pin = 1;

/* Without one, a module that is never unloaded has all its names in memory. */
static bool has_symbol_table(int file, size_t size)
{
    struct file_view view = file_view_open(file, size);
    ElfW(Shdr) section;
    bool found = file_view_section(&view, ".symtab", &section);
    file_view_close(&view);
    return found;
}

static uintptr_t pin(uint32_t number)
{
    enum unwind_module_kind kind = unwind_module_kind(number);
    int file = kind == UNWIND_LINKED || kind == UNWIND_OPENED ? unwind_module_open(number) : -1;
    if (file < 0)
        return UNPINNED;
    OWN_MEMORY_IN_FLUX;
    long page = kind == UNWIND_OPENED || has_symbol_table(file, unwind_module(number)->size)
                    ? memory_locks_map(NULL, SYSTEM_PAGE, PROT_NONE, MAP_SHARED, file, 0)
                    : -1;
    system_call(SYS_close, file);
    if (page < 0)
        return UNPINNED;
    own_memory_add((void *)page, SYSTEM_PAGE);
    return (uintptr_t)page;
}

static void unpin(uintptr_t page)
{
    if (page > UNPINNED)
        system_unmap((void *)page, SYSTEM_PAGE);
}

/* No thread relies on another that is only halfway: its next act may be to delete the file. */
void module_pins_add_new(void)
{
    for (uint32_t number = next_to_pin; number < unwind_module_count(); next_to_pin = ++number) {
        if (pins[number] != UNDECIDED)
            continue;
        uintptr_t page = pin(number), undecided = UNDECIDED;
        if (!atomic_compare_exchange_strong(&pins[number], &undecided, page))
            unpin(page);
    }
}

static int copy_pinned(uintptr_t page, const struct module_description *module)
{
    if (page <= UNPINNED || module->size > MOST_COPIED_BYTES)
        return -1;
    OWN_MEMORY_IN_FLUX;
    long whole = system_call(SYS_mremap, page, 0, module->size, MREMAP_MAYMOVE);
    if (whole < 0)
        return -1;
    system_call(SYS_mprotect, whole, module->size, PROT_READ);
    int copy = module_files_pack(MEMORY_FLEETING, (const void *)whole, module->size);
    system_call(SYS_munmap, whole, module->size);
    struct timespec modified = {module->modified_ns / NS_PER_SECOND,
                                module->modified_ns % NS_PER_SECOND};
    if (copy >= 0)
        futimens(copy, (struct timespec[]){modified, modified});
    return copy;
}

/* The pinned file itself may have been written to, and would then show another build. */
static bool is_overwritten(const struct module_description *module)
{
    struct stat now;
    return stat(module->path, &now) == 0 && now.st_ino == module->inode;
}

/* A pin that was needed stays, for forked children and for an agent that starts again. */
int module_pins_hand_over(uint32_t number, bool is_needed)
{
    const struct module_description *module = unwind_module(number);
    if (!module)
        return -1;
    if (!is_needed) {
        unpin(atomic_exchange(&pins[number], UNPINNED));
        return -1;
    }
    int file = unwind_module_open(number);
    if (file < 0 && !is_overwritten(module))
        file = copy_pinned(pins[number], module);
    return file >= 0 ? file : module_files_pack_exports(number);
}
