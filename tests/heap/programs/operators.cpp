/* Every form of new, freed by every form of delete. */
#include <initializer_list>
#include <new>

#include "tests/heap/programs/program.h"

enum { SIZE = 4096, ROUNDS = 100 };
static const std::align_val_t wide{128};

#define PAIR(name, allocation, release)                  \
    extern "C" __attribute__((noinline)) void name(void) \
    {                                                    \
        for (int i = 0; i < ROUNDS; i++) {               \
            void *block = use(allocation);               \
            if (i)                                       \
                (release);                               \
        }                                                \
        expect(#name, SIZE, ROUNDS, 1);                  \
    }

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): each keeps one block
PAIR(plain, operator new(SIZE), operator delete(block))
PAIR(sized, operator new(SIZE), operator delete(block, SIZE))
PAIR(array, operator new[](SIZE), operator delete[](block))
PAIR(sized_array, operator new[](SIZE), operator delete[](block, SIZE))
PAIR(quiet, operator new(SIZE, std::nothrow), operator delete(block, std::nothrow))
PAIR(quiet_array, operator new[](SIZE, std::nothrow), operator delete[](block, std::nothrow))
PAIR(aligned, operator new(SIZE, wide), operator delete(block, wide))
PAIR(aligned_sized, operator new(SIZE, wide), operator delete(block, SIZE, wide))
PAIR(aligned_array, operator new[](SIZE, wide), operator delete[](block, wide))
PAIR(aligned_sized_array, operator new[](SIZE, wide), operator delete[](block, SIZE, wide))
PAIR(aligned_quiet, operator new(SIZE, wide, std::nothrow),
                    operator delete(block, wide, std::nothrow))
PAIR(aligned_quiet_array, operator new[](SIZE, wide, std::nothrow),
                          operator delete[](block, wide, std::nothrow))
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

int main()
{
    for (auto pair : {plain, sized, array, sized_array, quiet, quiet_array, aligned, aligned_sized,
                      aligned_array, aligned_sized_array, aligned_quiet, aligned_quiet_array})
        pair();
}
