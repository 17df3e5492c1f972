/* The program keeps no descriptor, so a larger window is made from a smaller one: mremap with an
 * old size of 0 maps the same shared memory a second time. A section of a file therefore has a
 * window of one page from the start. */
#include "instrument/recorder/mapped_segment.h"

#include <errno.h>
#include <sys/mman.h>

#include "instrument/os/fork_wiped.h"
#include "instrument/os/lock.h"
#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/os/thread_status.h"
#include "instrument/recorder/fd_sender.h"

enum { FIRST_WINDOW = 64 << 10, GROWTH = 4 };

#define PAGES(bytes) (((bytes) + PROCESSOR_LARGEST_PAGE - 1) & -(size_t)PROCESSOR_LARGEST_PAGE)

/* The header, the directory and the traces' section are small, and share the first window. */
struct front {
    struct segment_header header;
    struct segment_directory directory;
    _Alignas(64) struct segment_traces traces;
};

#define FRONT SECTION_NONE

static const size_t capacities[SECTION_KINDS] = {
    [FRONT] = sizeof(struct front),
    [SECTION_LABELS] = sizeof(struct segment_label_table),
    [SECTION_MODULES] = FRAME_MAX_MODULES * sizeof(struct module_description),
    [SECTION_SITES] = SEGMENT_MAX_SITES * sizeof(struct segment_site),
    [SECTION_FRAMES] = SEGMENT_MAX_FRAMES * sizeof(uint64_t),
    [SECTION_SAMPLES] = sizeof(struct ring),
    [SECTION_EVENTS] = sizeof(struct ring),
    [SECTION_PROBES] = sizeof(struct probe_area),
    [SECTION_REGIONS] = sizeof(union region_area),
    [SECTION_BLOCKS] = BLOCK_MAX_ENTRIES * sizeof(struct block_entry),
    [SECTION_PINS] = sizeof(struct pin_area),
    [SECTION_FUNCTIONS] = FUNCTIONS_MAX_BYTES,
};

/* Its holder waits for nothing, so a signal handler may wait for it. */
FORK_WIPED(WIPED_SECTIONS, struct lock, lock);

static bool maps_whole;
/* The latest file has the sections before this one. */
static enum section_kind file_end = SECTION_KINDS;

static size_t offset_of(enum section_kind kind)
{
    size_t offset = 0;
    for (enum section_kind earlier = 0; earlier < kind; earlier++)
        offset += PAGES(capacities[earlier]);
    return offset;
}

size_t segment_file_size(void)
{
    return offset_of(SECTION_KINDS);
}

int segment_create_file(void)
{
    file_end = SECTION_KINDS;
    int file = fd_sender_create_memory(offset_of(file_end));
    if (file != -EFBIG)
        return file;
    file_end = SECTION_REGIONS;
    return fd_sender_create_memory(offset_of(file_end));
}

static bool can_grow(enum section_kind kind)
{
    return kind != FRONT && !maps_whole;
}

static char *map(void *place, size_t size, int flags, int file, size_t offset)
{
    long address =
        memory_locks_map(place, size, PROT_READ | PROT_WRITE,
                         flags | (file < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0), file, offset);
    return address < 0 ? NULL : (char *)address;
}

/* Valgrind and some emulators cannot map memory twice, and a seccomp filter that was there before
 * us may kill for the attempt. */
static bool may_map_twice(void)
{
    char *page = processor_is_valgrind() || thread_status_number("Seccomp") != 0
                     ? NULL
                     : map(NULL, SYSTEM_PAGE, MAP_SHARED, -1, 0);
    if (!page)
        return false;
    long twin = system_call(SYS_mremap, page, 0, SYSTEM_PAGE, MREMAP_MAYMOVE);
    if (twin >= 0)
        system_call(SYS_munmap, twin, SYSTEM_PAGE);
    system_call(SYS_munmap, page, SYSTEM_PAGE);
    return twin >= 0;
}

void segments_prepare(void)
{
    maps_whole = maps_whole || !may_map_twice();
}

/* A second mapping inherits these. */
static void advise(void *start, size_t size)
{
    if (fork_wiped_by_kernel())
        system_call(SYS_madvise, start, size, MADV_DONTFORK);
    system_call(SYS_madvise, start, size, MADV_DONTDUMP);
    system_call(SYS_madvise, start, size, MADV_NOHUGEPAGE);
}

static void add_window(struct segment *segment, enum section_kind kind, char *start, size_t size)
{
    if (start == segment->sections[kind].start)
        return;
    segment->windows[segment->window_count] = (struct window){start, system_whole_pages(size)};
    segment->window_count++;
    own_memory_add_uninherited(start, size);
    segment->sections[kind].start = start;
    segment->sections[kind].size = size;
}

/* Shared memory without a file gets its size from its first mapping. */
static char *map_without_file(char *place, size_t size, size_t whole)
{
    char *start = map(NULL, whole, MAP_SHARED, -1, 0);
    if (!start)
        return NULL;
    system_call(SYS_munmap, start + size, whole - size);
    if (!place ||
        system_call(SYS_mremap, start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) >= 0)
        return place ? place : start;
    system_call(SYS_munmap, start, size);
    return NULL;
}

/* Gives the section new memory, through a window of at least `size` bytes. */
static bool open_section(struct segment *segment, enum section_kind kind, size_t size, int file)
{
    OWN_MEMORY_IN_FLUX;
    size_t whole = PAGES(capacities[kind]), had = segment->sections[kind].size;
    /* The kernel would lock shared memory without a file, and private memory cannot grow. */
    bool is_private = file < 0 && memory_locks_cover_future();
    int sharing = is_private ? MAP_PRIVATE : MAP_SHARED;
    size = is_private || !can_grow(kind) ? whole : had > size ? had : size;
    char *place = size == had ? segment->sections[kind].start : NULL;
    char *start = file < 0 && size < whole
                      ? map_without_file(place, system_whole_pages(size), whole)
                      : map(place, size, sharing | (place ? MAP_FIXED : 0), file,
                            file < 0 ? 0 : offset_of(kind));
    if (!start)
        return false;
    advise(start, size);
    add_window(segment, kind, start, size);
    return true;
}

static bool open_sections(struct segment *segment, int file)
{
    for (enum section_kind kind = 0; kind < SECTION_KINDS; kind++) {
        int its_file = kind < file_end ? file : -1;
        bool needed = kind == FRONT || its_file >= 0 || segment->sections[kind].size;
        if (capacities[kind] && needed && !open_section(segment, kind, SYSTEM_PAGE, its_file))
            return false;
    }
    return system_populate(segment->sections[FRONT].start, sizeof(struct front));
}

static void write_directory(struct segment *segment, enum section_kind end)
{
    struct front *front = (struct front *)segment->sections[FRONT].start;
    struct segment_directory *directory = &front->directory;
    segment->header = &front->header;
    segment->traces = &front->traces;
    for (enum section_kind kind = FRONT + 1; kind < end; kind++) {
        struct segment_section section = {kind, 0, offset_of(kind), capacities[kind]};
        if (kind == SECTION_TRACES)
            section = (struct segment_section){kind, 0, offsetof(struct front, traces),
                                               sizeof front->traces};
        directory->sections[directory->count++] = section;
    }
}

/* Neighbours go in one call, since every forked child pays for this. */
static void empty_windows(struct segment *segment, int flags)
{
    segment->is_live = false;
    for (size_t i = 0; i < segment->window_count;) {
        char *low = segment->windows[i].start;
        size_t size = segment->windows[i++].size;
        for (; i < segment->window_count &&
               (char *)segment->windows[i].start + segment->windows[i].size == low;
             i++) {
            low = segment->windows[i].start;
            size += segment->windows[i].size;
        }
        char *start = map(low, size, MAP_PRIVATE | flags, -1, 0);
        if (start == low && fork_wiped_by_kernel())
            system_call(SYS_madvise, start, size, MADV_DONTFORK);
        else if (start && start != low) /* a kernel that does not know MAP_FIXED_NOREPLACE */
            system_call(SYS_munmap, start, size);
    }
    OWN_MEMORY_IN_FLUX;
    /* Last, since the record may map memory, which in a child would take a window's place. */
    for (size_t i = 0; i < segment->window_count; i++) {
        own_memory_remove(segment->windows[i].start); /* a parent has a record, and a child none */
        own_memory_add_uninherited(segment->windows[i].start, segment->windows[i].size);
    }
}

struct segment *segment_open(struct segment **retired, int file)
{
    if (!*retired && !(*retired = system_map(sizeof **retired)))
        return NULL;
    struct segment *segment = *retired;
    lock_take(lock, true);
    if ((segment->is_live = open_sections(segment, file)))
        write_directory(segment, file < 0 ? SECTION_KINDS : file_end);
    else
        empty_windows(segment, MAP_FIXED);
    lock_release(lock);
    if (!segment->is_live)
        return NULL;
    *retired = NULL;
    return segment;
}

void segment_retire(struct segment *segment)
{
    lock_take(lock, true);
    empty_windows(segment, MAP_FIXED);
    lock_release(lock);
}

void segment_give_back(struct segment *segment)
{
    for (enum section_kind kind = FRONT + 1; kind < SECTION_KINDS; kind++) {
        size_t size = segment_reached(segment, kind);
        if (size)
            system_call(SYS_madvise, segment->sections[kind].start, size, MADV_REMOVE);
    }
}

void segment_disown(struct segment *segment)
{
    empty_windows(segment, fork_wiped_by_kernel() ? MAP_FIXED_NOREPLACE : MAP_FIXED);
}

/* mremap takes no hint, so a mapping that does holds the place for it. */
static long map_again(char *old, size_t size)
{
    char *place = map(NULL, size, MAP_PRIVATE, -1, 0);
    if (place && system_call(SYS_mremap, old, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) >= 0)
        return (long)place;
    if (place)
        system_call(SYS_munmap, place, size);
    return system_call(SYS_mremap, old, 0, size, MREMAP_MAYMOVE);
}

static void widen(struct segment *segment, enum section_kind kind, size_t bytes)
{
    size_t whole = PAGES(capacities[kind]), had = segment->sections[kind].size, size = FIRST_WINDOW;
    if (bytes <= had || bytes > whole || !segment->is_live)
        return;
    while (size < bytes)
        size *= GROWTH;
    size = size < whole ? size : whole;
    if (!had) {
        open_section(segment, kind, size, -1);
    } else if (can_grow(kind)) {
        OWN_MEMORY_IN_FLUX;
        char *old = segment->sections[kind].start;
        long start = map_again(old, size);
        if (start < 0)
            return;
        add_window(segment, kind, (char *)start, size);
        /* The pages stay in the file. Mapped twice, they would count twice in the RSS. */
        system_call(SYS_madvise, old, had, MADV_DONTNEED);
    }
}

void *segment_grow(struct segment *segment, enum section_kind kind, size_t bytes)
{
    if (kind == SECTION_TRACES)
        return bytes <= sizeof *segment->traces ? segment->traces : NULL;
    lock_take(lock, true);
    widen(segment, kind, bytes);
    lock_release(lock);
    return bytes <= segment->sections[kind].size ? segment->sections[kind].start : NULL;
}

void segments_stop_growing(struct segment *current)
{
    lock_take(lock, true);
    for (enum section_kind kind = 0; current && kind < SECTION_KINDS; kind++) {
        if (current->sections[kind].size)
            widen(current, kind, capacities[kind]);
    }
    maps_whole = true;
    lock_release(lock);
}

void *segment_claim(struct segment *segment, enum section_kind kind, size_t offset, size_t size)
{
    char *start = segment_reach(segment, kind, offset + size);
    return start && system_populate(start + offset, size) ? start + offset : NULL;
}
