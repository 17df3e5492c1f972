/* This library comes first in the scope of libcurl and the rest. So on smolder's threads, their
 * mappings and threads can come from the host. */
#include "agent/embedded/supplies.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>

#define EXPORT __attribute__((visibility("default")))
#define PROGRAMS(name) ((__typeof__(name) *)dlsym(dlopen(NULL, RTLD_LAZY), #name))

const struct agent_supplies *_Atomic supplies;

static __typeof__(mmap) *programs_mmap;
static __typeof__(munmap) *programs_munmap;
static __typeof__(pthread_create) *programs_create;
static __typeof__(pthread_join) *programs_join;
static __typeof__(pthread_detach) *programs_detach;

__attribute__((constructor)) static void find_all(void)
{
    programs_mmap = PROGRAMS(mmap);
    programs_munmap = PROGRAMS(munmap);
    programs_create = PROGRAMS(pthread_create);
    programs_join = PROGRAMS(pthread_join);
    programs_detach = PROGRAMS(pthread_detach);
}

static bool is_ours(void)
{
    if (!programs_detach) /* the caller is a dependency's constructor */
        find_all();
    return supplies && supplies->is_own_thread();
}

EXPORT void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset)
{
    if (!is_ours() || place || (flags & ~MAP_NORESERVE) != (MAP_PRIVATE | MAP_ANONYMOUS))
        return programs_mmap(place, size, protection, flags, file, offset);
    void *start = supplies->map(size);
    if (!start) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    if (protection != (PROT_READ | PROT_WRITE))
        mprotect(start, size, protection);
    return start;
}

EXPORT int munmap(void *start, size_t size)
{
    return is_ours() ? supplies->unmap(start, size, programs_munmap) : programs_munmap(start, size);
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument)
{
    return is_ours() && !attributes ? supplies->thread_create(id, routine, argument)
                                    : programs_create(id, attributes, routine, argument);
}

EXPORT int pthread_join(pthread_t id, void **result)
{
    return is_ours() ? supplies->thread_join(id, result) : programs_join(id, result);
}

EXPORT int pthread_detach(pthread_t id)
{
    return is_ours() ? supplies->thread_detach(id) : programs_detach(id);
}
