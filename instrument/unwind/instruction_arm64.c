#include "base/bit_field.h"
#include "instrument/unwind/instruction.h"
#include "instrument/unwind/machine.h"

enum { LENGTH = 4, ZERO_OR_SP = 31 };

/* A register where number 31 is the zero register. */
static uint8_t data_register(uint32_t word, unsigned low)
{
    uint32_t number = field(word, low, 5);
    return number == ZERO_OR_SP ? INSTRUCTION_NO_REGISTER : (uint8_t)number;
}

static struct instruction plain(enum instruction_kind kind)
{
    return (struct instruction){.kind = kind, .length = LENGTH};
}

static struct instruction spoiling(uint8_t number)
{
    struct instruction found = plain(INSTRUCTION_OTHER);
    found.spoiled = number == INSTRUCTION_NO_REGISTER ? 0 : 1u << number;
    return found;
}

static struct instruction leading(enum instruction_kind kind, int32_t instructions)
{
    struct instruction found = plain(kind);
    found.offset = (instructions - 1) * LENGTH;
    return found;
}

static struct instruction copying(uint8_t to, uint8_t from, int32_t offset)
{
    return (struct instruction){
        .kind = INSTRUCTION_COPY, .length = LENGTH, .value = to, .base = from, .offset = offset};
}

/* br, blr and ret, with or without authentication. Linkers' stubs leave through x16 or x17. */
static struct instruction decode_through_register(uint32_t word)
{
    uint32_t operation = field(word, 21, 3), target = field(word, 5, 5);
    bool returns = operation == 2 && (target == MACHINE_BX || target == ZERO_OR_SP);
    if (operation == 1)
        return plain(INSTRUCTION_CALL);
    if (returns || (operation == 0 && (target == 16 || target == 17)))
        return plain(INSTRUCTION_RETURN);
    return plain(operation == 0 ? INSTRUCTION_COMPUTED_JUMP : INSTRUCTION_DEAD_END);
}

static struct instruction decode_control(uint32_t word)
{
    if ((word & 0x7c000000) == 0x14000000) /* bl, b */
        return leading(word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP, signed_field(word, 0, 26));
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz, cbnz */
        return leading(INSTRUCTION_BRANCH, signed_field(word, 5, 19));
    if ((word & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        return leading(INSTRUCTION_BRANCH, signed_field(word, 5, 14));
    if ((word & 0xfe1f0000) == 0xd61f0000)
        return decode_through_register(word);
    if (word == 0xd503201f || word == 0xd503245f || word == 0xd503233f) /* nop, bti c, paciasp */
        return plain(INSTRUCTION_PADDING);
    if (word == 0xd4000001) /* svc */
        return spoiling(0);
    if ((word & 0xffc00000) == 0xd5000000) /* hints, barriers, msr and mrs */
        return spoiling(field(word, 21, 1) ? data_register(word, 0) : INSTRUCTION_NO_REGISTER);
    return plain(INSTRUCTION_DEAD_END);
}

/* How a load or a store uses its offset. */
enum indexing { INDEX_AFTER = 1, INDEX_BEFORE = 3 };

/* Only whole general registers are followed. Of the others, it matters what is overwritten. */
static struct instruction transferring(uint32_t word, bool loads, bool is_whole, bool is_pair,
                                       int32_t offset, uint32_t indexing)
{
    bool is_vector = field(word, 26, 1);
    struct instruction found = {
        .kind = loads ? INSTRUCTION_LOAD : INSTRUCTION_STORE,
        .length = LENGTH,
        .value = data_register(word, 0),
        .base = (uint8_t)field(word, 5, 5),
        .offset = indexing == INDEX_AFTER ? 0 : offset,
        .is_pair = is_pair,
        .second = is_pair ? data_register(word, 10) : INSTRUCTION_NO_REGISTER,
        .advance = indexing == INDEX_AFTER || indexing == INDEX_BEFORE ? offset : 0,
    };
    if (is_whole && !is_vector)
        return found;
    found.kind = INSTRUCTION_OTHER;
    if (loads && !is_vector)
        found.spoiled = spoiling(found.value).spoiled | spoiling(found.second).spoiled;
    return found;
}

static struct instruction decode_transfer(uint32_t word)
{
    uint32_t size = word >> 30, operation = field(word, 22, 2);
    bool is_vector = field(word, 26, 1), is_whole = size == 3 && operation < 2;
    if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
        int32_t unit = 4 << (is_vector ? size : size / 2);
        return transferring(word, operation & 1, size == 2, true, signed_field(word, 15, 7) * unit,
                            field(word, 23, 2));
    }
    bool loads = operation && !(size == 3 && operation == 2); /* which is a prefetch */
    if ((word & 0x3b000000) == 0x39000000)
        return transferring(word, loads, is_whole, false, (int32_t)field(word, 10, 12) * 8, 0);
    if ((word & 0x3b200000) == 0x38000000)
        return transferring(word, loads, is_whole, false, signed_field(word, 12, 9),
                            field(word, 10, 2));
    if ((word & 0xbe800000) == 0x0c800000) /* vectors, with the base moved afterwards */
        return spoiling((uint8_t)field(word, 5, 5));
    return spoiling(is_vector ? INSTRUCTION_NO_REGISTER : data_register(word, 0));
}

/* `may_set_sp` is for the forms in which register 31 is sp, unless they set the flags. */
static struct instruction computing(uint32_t word, bool may_set_sp)
{
    return spoiling(may_set_sp ? (uint8_t)field(word, 0, 5) : data_register(word, 0));
}

struct instruction instruction_decode(const uint8_t code[INSTRUCTION_ROOM])
{
    uint32_t word;
    __builtin_memcpy(&word, code, sizeof word);
    if ((word & 0x1c000000) == 0x14000000)
        return decode_control(word);
    if ((word & 0x0a000000) == 0x08000000)
        return decode_transfer(word);
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub, of a constant */
        int32_t amount = (int32_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        return copying((uint8_t)field(word, 0, 5), (uint8_t)field(word, 5, 5),
                       field(word, 30, 1) ? -amount : amount);
    }
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        return copying(data_register(word, 0), data_register(word, 16), 0);
    if ((word & 0x1c000000) == 0x10000000) /* with a constant; "and" may align sp */
        return computing(word, field(word, 23, 3) == 4 && field(word, 29, 2) != 3);
    if ((word & 0x1fe00000) == 0x1a400000) /* ccmp */
        return plain(INSTRUCTION_OTHER);
    if ((word & 0x0e000000) == 0x0a000000) /* with registers */
        return computing(word, (word & 0x3fe00000) == 0x0b200000);
    if ((word & 0xffa0f800) == 0x04205000) /* addvl, addpl */
        return computing(word, true);
    return plain(field(word, 25, 4) ? INSTRUCTION_OTHER : INSTRUCTION_DEAD_END);
}
