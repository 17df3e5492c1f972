/* Fields of a 32-bit instruction: `bits` bits, from bit `low` up. */
#pragma once

#include <stdint.h>

static inline uint32_t field(uint32_t word, unsigned low, unsigned bits)
{
    return word >> low & ((1u << bits) - 1);
}

static inline int32_t signed_field(uint32_t word, unsigned low, unsigned bits)
{
    return (int32_t)(word << (32 - low - bits)) >> (32 - bits);
}
