#include "instrument/os/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "instrument/os/memory_locks.h"
#include "instrument/os/newer_libc.h"
#include "instrument/os/own_memory.h"

static int (*read_clock)(clockid_t, struct timespec *) = clock_gettime;
static _Atomic clockid_t monotonic = CLOCK_MONOTONIC, realtime = CLOCK_REALTIME;

/* A wrapper such as libfaketime may allocate, and would disagree with the agent's clock. */
void system_prepare(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    void *own = libc ? dlsym(libc, "clock_gettime") : NULL;
    if (own)
        read_clock = own;
}

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec now = {0};
    read_clock(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t system_now(void)
{
    return nanoseconds(monotonic);
}

int64_t system_unix_time(void)
{
    return nanoseconds(realtime);
}

void system_use_coarse_clocks(void)
{
    monotonic = CLOCK_MONOTONIC_COARSE;
    realtime = CLOCK_REALTIME_COARSE;
}

int64_t system_read_clock(clockid_t clock)
{
    struct timespec time = {0};
    if (system_call(SYS_clock_gettime, clock, &time) != 0)
        return -1;
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

uint64_t system_random(void)
{
    uint64_t value = 0;
    if (system_call(SYS_getrandom, &value, sizeof value, GRND_NONBLOCK) == sizeof value)
        return value;
    return system_mix(system_mix((uint64_t)system_unix_time() + (uintptr_t)&value) +
                      (uint64_t)system_call(SYS_gettid));
}

static void *map(size_t size)
{
    long address = memory_locks_map(NULL, size, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return NULL;
    /* With huge pages, the first touch of a sparse table would cost 2 MiB. */
    if (size >= 1 << 20)
        system_call(SYS_madvise, address, size, MADV_NOHUGEPAGE);
    return (void *)address;
}

void *system_map(size_t size)
{
    OWN_MEMORY_IN_FLUX;
    void *start = map(size);
    if (start)
        own_memory_add(start, size);
    return start;
}

void system_unmap(void *start, size_t size)
{
    OWN_MEMORY_IN_FLUX;
    own_memory_remove(start);
    system_call(SYS_munmap, start, size);
}

void *system_map_chunk(void *_Atomic *chunk, size_t size)
{
    void *known = *chunk;
    if (known)
        return known;
    OWN_MEMORY_IN_FLUX;
    void *fresh = map(size);
    if (!fresh)
        return NULL;
    if (atomic_compare_exchange_strong(chunk, &known, fresh)) {
        own_memory_add(fresh, size);
        return fresh;
    }
    system_call(SYS_munmap, fresh, size);
    return known;
}

void *system_map_for_children(void *_Atomic *place, size_t size)
{
    void *known = *place;
    long address = known ? -1
                         : system_call(SYS_mmap, own_memory_hint(size), size,
                                       PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (address >= 0 && !atomic_compare_exchange_strong(place, &known, (void *)address))
        system_call(SYS_munmap, address, size);
    return *place;
}

bool system_populate(void *start, size_t size)
{
    uintptr_t page = system_page_start((uintptr_t)start);
    long result =
        system_call(SYS_madvise, page, (uintptr_t)start + size - page, MADV_POPULATE_WRITE);
    /* Any other failure is an old kernel or a sandbox, where a plain touch has to do. */
    return result != -ENOMEM && result != -EFAULT;
}

bool system_wait(_Atomic uint32_t *word, uint32_t value, int64_t deadline_ns)
{
    struct timespec deadline = clock_timespec(deadline_ns);
    system_call(SYS_futex, word, FUTEX_WAIT_BITSET, value, deadline_ns ? &deadline : NULL, NULL,
                FUTEX_BITSET_MATCH_ANY);
    return !deadline_ns || system_now() < deadline_ns;
}

void system_wake(_Atomic uint32_t *word)
{
    system_call(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void system_show_to_all_threads(void)
{
    atomic_thread_fence(memory_order_release);
    if (PROCESSOR_KEEPS_LOADS_IN_ORDER || libc_is_single_threaded())
        return;
    system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    system_call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

bool system_copy_checked(void *to, uintptr_t from, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)from, size};
    long copied =
        system_call(SYS_process_vm_readv, system_call(SYS_gettid), &local, 1, &remote, 1, 0);
    if (copied == -EPERM || copied == -ENOSYS || copied == -EACCES) {
        long file = system_call(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_CLOEXEC);
        if (file < 0)
            return false;
        copied = system_call(SYS_pread64, file, to, size, from);
        system_call(SYS_close, file);
    }
    return copied == (long)size;
}
