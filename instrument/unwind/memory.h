/* Reads memory that may not be there. Context: anywhere. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Other functions' frames hold a sanitizer's red zones, and nothing there need be aligned. */
#define MEMORY_UNCHECKED __attribute__((no_sanitize("address", "undefined")))

enum memory_kind {
    MEMORY_STEADY,   /* in use by the calling thread, so it stays mapped once seen to be */
    MEMORY_FLEETING, /* may be unmapped at any moment, so the kernel must do the copying */
};

MEMORY_UNCHECKED static inline uintptr_t memory_word(uintptr_t address)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    return *(const any_word *)address; // NOLINT(clang-analyzer-core.NullDereference)
}

/* Asks the kernel about the page that holds `address`. */
bool memory_is_readable(uintptr_t address);
/* All or nothing. Makes system calls. */
bool memory_copy(enum memory_kind kind, void *to, uintptr_t from, size_t size);
/* Cuts a longer text to fit. False, with an empty text, if it cannot be read. */
bool memory_copy_text(enum memory_kind kind, char *to, uintptr_t from, size_t capacity);
