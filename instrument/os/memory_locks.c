#include "instrument/os/memory_locks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "instrument/os/fork_wiped.h"
#include "instrument/os/own_memory.h"

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
/* While other threads change our memory: the time that one call may lose, and looks at one range.
 */
enum { PATIENCE_NS = NS_PER_SECOND, MOST_LOOKS = 8 };

/* mlockall's flags for new mappings, or 0. A child inherits no lock. */
FORK_WIPED(WIPED_MEMORY_LOCKS, _Atomic int, future);

static void *_Atomic seed; /* a page that is not locked */

bool memory_locks_cover_future(void)
{
    return *future;
}

void memory_locks_release(const void *start, size_t size)
{
    if (*future)
        system_call(SYS_munlock, start, size);
}

/* This fails at a hole, but also at a page that cannot be populated, which is no error. */
static long lock_range(uintptr_t start, uintptr_t end, int flags)
{
    return flags & MCL_ONFAULT ? system_call(SYS_mlock2, start, end - start, MLOCK_ONFAULT)
                               : system_call(SYS_mlock, start, end - start);
}

void memory_locks_apply(const void *start, size_t size)
{
    if (*future)
        lock_range((uintptr_t)start, (uintptr_t)start + size, *future);
}

/* Copying the seed needs none of the program's allowance; the other way borrows a page of it. */
static long map_unlocked_page(void *hint, int protection, int flags, int file, size_t offset)
{
    long page = -EINVAL;
    if (seed && flags == ANONYMOUS && protection == (PROT_READ | PROT_WRITE))
        page = system_call(SYS_mremap, seed, SYSTEM_PAGE, SYSTEM_PAGE,
                           MREMAP_MAYMOVE | MREMAP_DONTUNMAP, hint);
    if (page >= 0)
        return page;
    page = system_call(SYS_mmap, hint, SYSTEM_PAGE, protection, flags, file, offset);
    if (page >= 0 && system_call(SYS_munlock, page, SYSTEM_PAGE) != 0) {
        system_call(SYS_munmap, page, SYSTEM_PAGE);
        return -EAGAIN;
    }
    return page;
}

/* A mapping that grows keeps its flags, whatever new ones get. */
static long map_unlocked(void *place, size_t size, int protection, int flags, int file,
                         size_t offset)
{
    if (flags & MAP_SHARED && flags & MAP_ANONYMOUS)
        return -EAGAIN;
    long page =
        map_unlocked_page(own_memory_hint(size), protection, flags & ~MAP_FIXED, file, offset);
    if (page < 0)
        return page;
    long start = system_call(SYS_mremap, page, SYSTEM_PAGE, size,
                             MREMAP_MAYMOVE | (place ? MREMAP_FIXED : 0), place);
    if (start < 0)
        system_call(SYS_munmap, page, SYSTEM_PAGE);
    return start;
}

long memory_locks_map(void *place, size_t size, int protection, int flags, int file, size_t offset)
{
    if (likely(!*future)) {
        long start = system_call(SYS_mmap, place ? place : own_memory_hint(size), size, protection,
                                 flags, file, offset);
        if (start >= 0) /* another thread may just have called mlockall */
            memory_locks_release((void *)start, size);
        if (start >= 0 || !*future)
            return start;
    }
    return map_unlocked(place, size, protection, flags, file, offset);
}

/* The lowest range of ours that overlaps the given one, or an empty one at its end. */
static struct own_range first_own_range(uintptr_t start, uintptr_t end, int64_t *patience_ns)
{
    for (int looks = 1;; looks++) {
        uint32_t mark = own_memory_await_rest(patience_ns);
        struct own_range first = {end, end}, range;
        for (size_t cursor = 0; first.start > start && own_memory_next(&cursor, &range);) {
            if (range.end > start && range.start < first.start)
                first = range;
        }
        if (own_memory_rested_since(mark) || looks == MOST_LOOKS)
            return first;
    }
}

struct visit {
    int flags; /* to lock with, or 0 */
    int64_t *patience_ns;
    long bytes;    /* of the program's, or -errno if there is no list */
    bool met_hole; /* perhaps */
};

static void visit_mapping(struct visit *visit, uintptr_t start, uintptr_t end, bool is_readable)
{
    while (start < end) {
        struct own_range first = first_own_range(start, end, visit->patience_ns);
        if (first.start > start) {
            visit->bytes += (long)(first.start - start);
            if (visit->flags && lock_range(start, first.start, visit->flags) != 0 && is_readable)
                visit->met_hole = true;
        }
        start = first.end;
    }
}

/* Each line of /proc/self/maps starts "start-end rights". */
static struct visit visit_mappings(int flags, int64_t *patience_ns)
{
    long file = system_call(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return (struct visit){.bytes = file};
    struct visit visit = {.flags = flags};
    visit.patience_ns = patience_ns;
    char text[1024] = "";
    uintptr_t bounds[2] = {0};
    long length;
    for (size_t field = 0; (length = system_call(SYS_read, file, text, sizeof text)) > 0;) {
        for (const char *at = text; at < text + length; at++) {
            if (*at == '\n') {
                field = bounds[0] = bounds[1] = 0;
            } else if (field == 2) {
                if ((intptr_t)bounds[0] >= 0) /* the kernel's [vsyscall] does not count */
                    visit_mapping(&visit, bounds[0], bounds[1], *at == 'r');
                field++;
            } else if (field < 2 && (*at == '-' || *at == ' ')) {
                field++;
            } else if (field < 2) {
                bounds[field] =
                    bounds[field] * 16 + (uintptr_t)(*at - (*at > '9' ? 'a' - 10 : '0'));
            }
        }
    }
    system_call(SYS_close, file);
    return length < 0 ? (struct visit){.bytes = length} : visit;
}

static void release_own_memory(void)
{
    struct own_range range;
    for (size_t cursor = 0; own_memory_next(&cursor, &range);)
        system_call(SYS_munlock, range.start, range.end - range.start);
}

/* The kernel refuses to drop a locked page. */
void memory_locks_discover(void)
{
    long page = system_call(SYS_mmap, NULL, SYSTEM_PAGE, PROT_NONE, ANONYMOUS, -1, 0);
    bool is_locked = page < 0
                         ? page == -EAGAIN
                         : system_call(SYS_madvise, page, SYSTEM_PAGE, MADV_DONTNEED) == -EINVAL;
    if (page >= 0)
        system_call(SYS_munmap, page, SYSTEM_PAGE);
    *future = is_locked ? MCL_FUTURE : 0;
    if (is_locked)
        release_own_memory();
}

static bool fits_allowance(long bytes)
{
    struct rlimit limit = {0};
    return system_call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit) == 0 &&
           (rlim_t)bytes <= limit.rlim_cur;
}

bool memory_locks_have_no_limit(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct words[2] = {{0}};
    system_call(SYS_capget, &header, words);
    return words[0].effective & 1u << CAP_IPC_LOCK || fits_allowance(LONG_MAX);
}

/* A seccomp filter is to treat it as it would without us. */
static long programs_call(long number, int flags)
{
    return processor_syscall(number, flags, 0, 0, 0, 0, 0);
}

/* A mapping of ours may be listed, and gone by its turn. It is then counted, and its hole keeps a
 * neighbour in the same line from being locked. */
static long visit_until_settled(int flags, int64_t *patience_ns)
{
    for (bool is_repeat = false;; is_repeat = true) {
        uint32_t mark = own_memory_await_rest(patience_ns);
        int64_t deadline_ns = system_now() + *patience_ns;
        struct visit visit = visit_mappings(flags, patience_ns);
        if (is_repeat)
            *patience_ns = deadline_ns - system_now();
        bool is_in_doubt = flags ? visit.met_hole : !fits_allowance(visit.bytes);
        if (!is_in_doubt || own_memory_rested_since(mark) || *patience_ns <= 0)
            return visit.bytes;
    }
}

/* The kernel has locked all, and with it what another thread has yet to record as ours. */
static void release_after_kernel(int64_t *patience_ns)
{
    release_own_memory();
    own_memory_await_rest(patience_ns);
    release_own_memory();
}

static long lock_current(int flags, bool covered_future)
{
    int64_t patience_ns = PATIENCE_NS;
    long bytes = system_call(flags & MCL_ONFAULT ? SYS_mlock2 : SYS_mlock) == -EPERM
                     ? -EPERM
                     : visit_mappings(0, &patience_ns).bytes;
    if (bytes < 0) { /* in a sandbox or with no /proc, ours can only be released afterwards */
        long result = programs_call(SYS_mlockall, flags);
        release_after_kernel(&patience_ns);
        return result;
    }
    /* This populates nothing, and the kernel decides whether the caller has a limit at all. */
    long result = programs_call(SYS_mlockall, flags | MCL_ONFAULT);
    if (result == 0)
        release_after_kernel(&patience_ns);
    else if (result != -ENOMEM ||
             !(fits_allowance(bytes) || fits_allowance(visit_until_settled(0, &patience_ns))))
        return result;
    else if (covered_future && !(flags & MCL_FUTURE))
        system_call(SYS_munlockall); /* the only other way to end that */
    if (flags & MCL_FUTURE)
        programs_call(SYS_mlockall, flags & ~MCL_CURRENT);
    visit_until_settled(flags, &patience_ns);
    return 0;
}

long memory_locks_lock_all(int flags)
{
    if (flags & MCL_FUTURE)
        system_map_chunk(&seed, SYSTEM_PAGE);
    int before = flags & MCL_FUTURE ? atomic_exchange(future, flags) : *future;
    long result =
        flags & MCL_CURRENT ? lock_current(flags, before) : programs_call(SYS_mlockall, flags);
    *future = result ? before : flags & MCL_FUTURE ? flags : 0;
    return result;
}

long memory_locks_unlock_all(void)
{
    long result = programs_call(SYS_munlockall, 0);
    if (result == 0)
        *future = 0;
    return result;
}
