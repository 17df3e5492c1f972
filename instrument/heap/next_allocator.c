#include "instrument/heap/next_allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <string.h>

#include "base/log.h"
#include "instrument/heap/live.h"
#include "instrument/heap/native_calls.h"
#include "instrument/heap/operators.h"
#include "instrument/heap/plugin_hooks.h"
#include "instrument/heap/static_allocators.h"
#include "instrument/os/interpose.h"
#include "instrument/os/loader.h"
#include "instrument/os/process.h"
#include "instrument/os/rebind.h"
#include "instrument/os/sanitizers.h"

enum { ARENA_SIZE = 64 << 10, ARENA_ALIGNMENT = 16 };

static _Alignas(ARENA_ALIGNMENT) char arena[ARENA_SIZE];
static _Atomic size_t arena_used;

/* The first allocation comes before the first thread, since making one allocates. */
static bool resolving;
static struct allocator real;

bool next_is_early(const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)arena < sizeof arena;
}

size_t next_early_size(const void *pointer)
{
    return ((const size_t *)pointer)[-1];
}

static void *arena_allocate(size_t alignment, size_t size)
{
    if (alignment < ARENA_ALIGNMENT)
        alignment = ARENA_ALIGNMENT;
    if (size < ARENA_SIZE && alignment < ARENA_SIZE) {
        size_t room = (size + alignment + ARENA_ALIGNMENT) & -(size_t)ARENA_ALIGNMENT;
        size_t start = atomic_fetch_add(&arena_used, room);
        if (start + room <= ARENA_SIZE) {
            size_t *block = (size_t *)(((uintptr_t)&arena[start] + alignment) & -alignment);
            block[-1] = size;
            live_flag_forever(block);
            return block;
        }
    }
    errno = ENOMEM;
    return NULL;
}

/* A small allocator may build calloc and the rest on the public malloc, which is our hook.
 * These keep that inner call from counting the block again. */
#define UNCOUNTED(type, name, parameters, arguments) \
    static type uncounted_##name parameters          \
    {                                                \
        uint64_t saved = next_probe_begin();         \
        type result = real.name arguments;           \
        next_probe_end(saved);                       \
        return result;                               \
    }

UNCOUNTED(void *, malloc, (size_t size), (size))
UNCOUNTED(void *, calloc, (size_t count, size_t size), (count, size))
UNCOUNTED(void *, realloc, (void *old, size_t size), (old, size))
UNCOUNTED(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size))
UNCOUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
UNCOUNTED(void *, memalign, (size_t alignment, size_t size), (alignment, size))
UNCOUNTED(void *, valloc, (size_t size), (size))
UNCOUNTED(void *, pvalloc, (size_t size), (size))

bool next_owns(const void *function)
{
    next.free(NULL);
    return loader_module_of(function) == loader_module_of(real.malloc);
}

bool next_is_libc(void)
{
    next.free(NULL);
    const void *family[] = {real.free,           real.calloc,        real.realloc,
                            real.posix_memalign, real.aligned_alloc, real.memalign,
                            real.valloc,         real.pvalloc,       gnu_get_libc_version()};
    for (size_t i = 0; i < sizeof family / sizeof *family; i++) {
        if (!next_owns(family[i]))
            return false;
    }
    return true;
}

/* glibc, jemalloc, tcmalloc and mimalloc do not call their own public names. */
static bool allocator_is_known(void)
{
    static const char *const landmarks[] = {"gnu_get_libc_version", "mallctl", "tc_malloc",
                                            "mi_malloc"};
    for (size_t i = 0; i < sizeof landmarks / sizeof *landmarks; i++) {
        void *landmark = interpose_find_later(landmarks[i]);
        if (landmark && loader_module_of(landmark) == loader_module_of(real.malloc))
            return true;
    }
    return false;
}

/* False while the look-up is under way. */
static bool resolve(void)
{
    if (resolving)
        return false;
    resolving = true;
    int saved_errno = errno;
    uint64_t saved = next_probe_begin();
#define LOOK_UP(name) real.name = interpose_find(#name)
    LOOK_UP(malloc), LOOK_UP(free), LOOK_UP(calloc), LOOK_UP(realloc), LOOK_UP(posix_memalign);
    LOOK_UP(aligned_alloc), LOOK_UP(memalign), LOOK_UP(valloc), LOOK_UP(pvalloc);
    next = real;
    next_probe_end(saved);
    errno = saved_errno;
    return true;
}

static void *first_memalign(size_t alignment, size_t size)
{
    return resolve() ? next.memalign(alignment, size) : arena_allocate(alignment, size);
}

static void *first_malloc(size_t size)
{
    return resolve() ? next.malloc(size) : arena_allocate(0, size);
}

static void first_free(void *pointer)
{
    if (resolve())
        next.free(pointer);
}

static void *first_calloc(size_t count, size_t size)
{
    size_t total;
    if (resolve())
        return next.calloc(count, size);
    return arena_allocate(0, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

/* The hook moves early blocks itself, so during the look-up `old` is NULL. */
static void *first_realloc(void *old, size_t size)
{
    return resolve() ? next.realloc(old, size) : arena_allocate(0, size);
}

static int first_posix_memalign(void **out, size_t alignment, size_t size)
{
    if (resolve())
        return next.posix_memalign(out, alignment, size);
    return (*out = arena_allocate(alignment, size)) ? 0 : ENOMEM;
}

static void *first_aligned_alloc(size_t alignment, size_t size)
{
    return resolve() ? next.aligned_alloc(alignment, size) : arena_allocate(alignment, size);
}

static void *first_valloc(size_t size)
{
    return resolve() ? next.valloc(size) : arena_allocate(processor_page_size(), size);
}

static void *first_pvalloc(size_t size)
{
    return resolve() ? next.pvalloc(size)
                     : arena_allocate(processor_page_size(), size + processor_page_size());
}

struct allocator next = {
    first_malloc,        first_free,     first_calloc, first_realloc, first_posix_memalign,
    first_aligned_alloc, first_memalign, first_valloc, first_pvalloc,
};

static struct rebinding commonest[] = {
    {.name = "malloc"}, {.name = "free"}, {.name = "calloc"}, {.name = "realloc"}};
static struct rebinding_set bypassed = {.list = commonest,
                                        .count = sizeof commonest / sizeof *commonest};

void next_bypass_hooks(void)
{
    next.free(NULL);
    if (arena_used) /* only the hooks know what to do with those blocks */
        return;
    void *functions[] = {real.malloc, real.free, real.calloc, real.realloc};
    for (size_t i = 0; i < bypassed.count; i++)
        commonest[i].real = functions[i];
    rebind_bypass_hooks(&bypassed);
}

bool next_end_bypass(struct error *error)
{
    if (bypassed.count && !rebind_end_bypass(&bypassed))
        return error_set(error, "the process started with profiling off, and may no longer change "
                                "its symbol tables to send malloc through smolder");
    bypassed.count = 0;
    return true;
}

/* Guards against an allocator that calls its own public names. */
static void shield_allocator(void)
{
    next.free(NULL);
    bool is_known = allocator_is_known();
    /* For a function that the allocator lacks, a glibc before 2.34 calls the allocator's others. */
#define SHIELD(name) next.name = is_known && next_owns(real.name) ? next.name : uncounted_##name
    SHIELD(malloc), SHIELD(calloc), SHIELD(realloc), SHIELD(posix_memalign);
    SHIELD(aligned_alloc), SHIELD(memalign), SHIELD(valloc), SHIELD(pvalloc);
}

/* NULL if the program's calls to malloc reach us; else the path of the module that gets them. */
static const char *find_rival(void)
{
    void *(*first)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "free");
    uint64_t saved = next_probe_begin();
    void *block = first(1);
    bool hooked = next_probe_end(saved);
    release(block);
    Dl_info info;
    if (hooked)
        return NULL;
    return dladdr(first, &info) && info.dli_fname[0] ? info.dli_fname : "the program";
}

static void prepare(uint32_t features)
{
    shield_allocator();
    if (!(features & SEGMENT_HAS_MEMORY))
        return;
    /* An attached thread may have been stopped in the bytes to be patched, nothing undoes a patch,
     * and the mere search would hold it too long. */
    if (!process.attached_run_id && !static_allocators_hook())
        return;
    const char *rival = find_rival();
    if (rival && sanitizers_are_watching()) {
        log_warn("the heap profile will miss malloc, because %s gets those calls first",
                 sanitizer_is_present() ? "the program's sanitizer" : "Valgrind");
        return;
    }
    if (rival && process.attached_run_id) {
        log_warn("the heap profile will miss malloc, because %s has its own; start it with "
                 "\"smolder run\"",
                 rival);
        return;
    }
    if (rival) {
        log_warn("the heap profile will miss malloc, because %s gets those calls first. Put "
                 "libsmolder.so first in LD_PRELOAD or on the link line; link an allocator as a "
                 "shared library, not statically; or report blocks with smolder_external_alloc",
                 rival);
        return;
    }
    native_calls_hook();
    operators_route();
    plugin_hooks_start();
}

static void retune(enum retune_step step, const struct retuning *change)
{
    if (step == RETUNE_PREPARE && retuning_starts(change, SEGMENT_HAS_MEMORY))
        prepare(change->after);
}

const struct source allocator_source = {.prepare = prepare, .retune = retune};
