#include "instrument/time/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

#include "instrument/link/link.h"

static struct timed_thread *table, *first_free;
static _Atomic uint32_t count, unbound;

bool threads_prepare(void)
{
    if (!table)
        table = system_map(THREADS_MAX * sizeof *table);
    return table;
}

uint32_t threads_count(void)
{
    return count;
}

struct timed_thread *threads_at(uint32_t index)
{
    return &table[index];
}

uint32_t threads_index(const struct timed_thread *thread)
{
    return (uint32_t)(thread - table);
}

/* As pthread_getcpuclockid makes it: the kernel's "per thread" and "scheduler time" bits. */
clockid_t threads_clock(pid_t id)
{
    return (clockid_t)(~(uint32_t)id << 3 | 6);
}

int64_t threads_cpu_time(pid_t id)
{
    struct timespec time = {0};
    if (system_call(SYS_clock_gettime, threads_clock(id), &time) != 0)
        return -1;
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

void threads_bind(struct timed_thread *thread)
{
    if (thread->id && !thread->state)
        unbound--;
    thread->state = &this_thread;
    this_thread.timed = thread;
}

struct timed_thread *threads_reserve(void)
{
    struct timed_thread *thread = first_free;
    if (thread)
        first_free = thread->next_free;
    else if (count < THREADS_MAX)
        thread = &table[count++];
    if (!thread) {
        link_count_loss(SEGMENT_LOSS_THREADS, 1);
        return NULL;
    }
    thread->serial++;
    thread->timer = THREADS_NO_TIMER;
    thread->blocks_ticks = false;
    return thread;
}

void threads_release(struct timed_thread *thread)
{
    if (thread->id && !thread->state)
        unbound--;
    thread->id = 0;
    thread->state = NULL;
    thread->next_free = first_free;
    first_free = thread;
}

static struct timed_thread *find(pid_t id)
{
    for (uint32_t i = 0; i < count; i++) {
        if (table[i].id == id)
            return &table[i];
    }
    return NULL;
}

struct timed_thread *threads_find_unbound(pid_t id)
{
    struct timed_thread *thread = unbound ? find(id) : NULL;
    return thread && !thread->state ? thread : NULL;
}

static void add_unbound(pid_t id)
{
    struct timed_thread *thread = id <= 0 || find(id) ? NULL : threads_reserve();
    if (thread) {
        thread->id = id;
        unbound++;
    }
}

bool threads_discover(void)
{
    long folder =
        system_call(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    _Alignas(struct dirent64) char entries[1024] = {0};
    for (long size; (size = system_call(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            add_unbound((pid_t)strtol(entry->d_name, NULL, 10));
            at += entry->d_reclen;
        }
    }
    system_call(SYS_close, folder);
    return true;
}

void threads_after_fork(void)
{
    first_free = NULL;
    for (uint32_t i = count; i-- > 0;) {
        table[i].timer = THREADS_NO_TIMER;
        if (&table[i] != this_thread.timed)
            threads_release(&table[i]);
    }
    unbound = 0;
    if (this_thread.timed)
        this_thread.timed->id = (pid_t)system_call(SYS_gettid);
}
