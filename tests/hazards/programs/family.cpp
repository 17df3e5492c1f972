/* Every way to allocate, with awkward arguments, and C++ exceptions through generated frames. */
#include <cerrno>
#include <initializer_list>
#include <malloc.h>
#include <new>
#include <stdexcept>

#include "tests/hazards/programs/scenario.h"

extern "C" void __register_frame(void *table);
extern "C" void __deregister_frame(void *table);

#define SHOW(call, alignment) (errno = EDOM, show(#call, call, alignment))

static void show(const char *call, void *block, size_t alignment)
{
    int error = errno;
    bool aligned = !alignment || (alignment & (alignment - 1)) || (uintptr_t)block % alignment == 0;
    printf("%s: %s, errno %d\n", call, !block ? "null" : aligned ? "block" : "misaligned", error);
    errno = EDOM;
    free(block);
    printf("free: errno %d\n", errno);
}

static void *through_posix_memalign(size_t alignment, size_t size)
{
    void *block = nullptr;
    printf("result %d, ", posix_memalign(&block, alignment, size));
    return block;
}

static void *grow_or_free(size_t count, size_t size)
{
    void *old = malloc(100), *block = reallocarray(old, count, size);
    if (!block && size)
        free(old);
    return block;
}

// NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): size zero is the point
static void try_sizes(size_t size)
{
    SHOW(malloc(size), 16);
    SHOW(calloc(size, 1), 16);
    SHOW(calloc(size, size | SIZE_MAX / 4), 16);
    SHOW(realloc(nullptr, size), 16);
    SHOW(grow_or_free(1, size), 16);
    SHOW(grow_or_free(SIZE_MAX / 2, size), 16);
    SHOW(valloc(size), 4096);
    SHOW(pvalloc(size), 4096);
    for (size_t alignment : {0ul, 1ul, 3ul, 24ul, 64ul, 1ul << 20, SIZE_MAX}) {
        SHOW(memalign(alignment, size), alignment);
        SHOW(aligned_alloc(alignment, size), alignment);
        SHOW(through_posix_memalign(alignment, size), alignment);
    }
    try {
        operator delete(operator new(size));
        operator delete[](operator new[](size));
    } catch (const std::bad_alloc &) {
        puts("bad_alloc");
    }
}
// NOLINTEND(clang-analyzer-optin.portability.UnixAPI)

/* 20 blocks. */
extern "C" __attribute__((noinline)) void each_entry_point(size_t size)
{
    const std::align_val_t wide{64};
    void *block = nullptr;
    CHECK(posix_memalign(&block, 64, size) == 0);
    free(block);
    free(malloc(size));
    free(calloc(1, size));
    free(realloc(nullptr, size));
    free(reallocarray(nullptr, 1, size));
    free(aligned_alloc(64, size));
    free(memalign(64, size));
    free(valloc(size));
    operator delete(operator new(size));
    operator delete[](operator new[](size));
    operator delete(operator new(size), size);
    operator delete[](operator new[](size), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    operator delete[](operator new[](size, std::nothrow), std::nothrow);
    operator delete(operator new(size, wide), wide);
    operator delete[](operator new[](size, wide), wide);
    operator delete(operator new(size, wide), size, wide);
    operator delete[](operator new[](size, wide), size, wide);
    operator delete(operator new(size, wide, std::nothrow), wide, std::nothrow);
    operator delete[](operator new[](size, wide, std::nothrow), wide, std::nothrow);
}

SCENARIO(awkward_arguments)
{
    for (volatile size_t size : {0ul, 1ul, 1ul << 25, SIZE_MAX / 2, SIZE_MAX})
        try_sizes(size);
    each_entry_point(MARK_BYTES);
}

SCENARIO(entry_points)
{
    each_entry_point(MARK_BYTES);
}

/* libgcc sorts a registered table at the next throw, with malloc, under its lock. */
static void *register_and_throw(void *unused)
{
    static char code[64];
    struct __attribute__((packed, aligned(8))) {
        uint32_t cie_length = 12, id = 0;
        uint8_t cie[8] = {1, 0, 1, 0x78, 16};
        uint32_t fde_length = 20, cie_offset = 20;
        void *start = code;
        uint64_t size = sizeof code;
        uint32_t end = 0;
    } table;
    for (int i = 0; i < 3000; i++) {
        __register_frame(&table);
        try {
            throw std::runtime_error("expected");
        } catch (const std::runtime_error &) {
            __deregister_frame(&table);
        }
    }
    return unused;
}

SCENARIO(registered_frames)
{
    register_and_throw(nullptr);
    burn(20);
    join_thread(start_thread(register_and_throw, nullptr));
}
