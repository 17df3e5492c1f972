/* As many distinct stacks as a test needs. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

/* Allocates under `depth` more frames, each of which has one of two call sites, chosen by a bit of
 * `number`. The barriers differ so that the compiler neither merges the calls nor jumps. */
__attribute__((noinline, unused)) static void *allocate_on_stack(uint64_t number, int depth,
                                                                 size_t size)
{
    void *block;
    if (depth == 0) {
        block = malloc(size);
        __asm__ volatile("# leaf" : "+r"(block));
    } else if (number & 1) {
        __asm__ volatile("# before one");
        block = allocate_on_stack(number >> 1, depth - 1, size);
        __asm__ volatile("# one" : "+r"(block));
    } else {
        __asm__ volatile("# before zero");
        block = allocate_on_stack(number >> 1, depth - 1, size);
        __asm__ volatile("# zero" : "+r"(block));
    }
    return block; // NOLINT(clang-analyzer-unix.Malloc): the barriers hide that it is the same
}
