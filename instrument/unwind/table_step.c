/* To find formulas, libunwind steps on a machine that does not exist. Each register starts as a
 * symbol, far from any real address, and each read near a symbol yields a new one. What the
 * registers hold afterwards spells out how they were computed. */
#include "instrument/unwind/table_step.h"

#include "base/frame_index.h"
#include "base/signing_steps.h"
#include "instrument/unwind/file_tables.h"
#include "instrument/unwind/libunwind.h"
#include "instrument/unwind/trial_table.h"

enum { SYMBOL_SHIFT = 32, MAX_SYMBOLS = 256 };
/* Ends an expression that loops. */
enum { MAX_READS = 1 << 20 };

/* An expression that multiplies, masks or compares may land near a symbol by chance. With symbols
 * that differ in their sign, their order and their low bits, it does not do so twice alike. */
struct alphabet {
    uint64_t first;
    unsigned order;
};
static const struct alphabet alphabets[] = {{UINT64_C(0x4000000000000000), 0},
                                            {UINT64_C(0xa531000000fffff8), MAX_SYMBOLS - 1}};
/* Most entries have no expression, and one step on symbols that are not aligned shows it: a mask
 * then leaves an offset that is no multiple of 8, and an expression's load yields no symbol. */
static const struct alphabet odd_alphabet = {UINT64_C(0x5a31000000ffffff), 0};

struct machine {
    struct module_reader *reader; /* NULL in the trial */
    uintptr_t pc;
    struct libunwind_table table;
    uintptr_t entry_start, entry_end;   /* of the code that the pc's entry covers */
    const struct file_table *from_file; /* then libunwind works with the file's addresses */
    unsigned reads, looks_at_code;
    uint64_t last_address, last_word; /* of the module's memory */
    struct signing_steps signing;

    const struct all_registers *values; /* or else: */
    struct alphabet alphabet;
    unsigned symbols;
    uint64_t consulted;  /* a bit for each register that was read */
    uint64_t *read_from; /* for each symbol that is not a register */
};

static struct libunwind libunwind;

static uint64_t symbol_value(const struct machine *machine, uint64_t symbol)
{
    return machine->alphabet.first + ((symbol ^ machine->alphabet.order) << SYMBOL_SHIFT);
}

/* The nearest symbol; MAX_SYMBOLS or more for a value that is near none. */
static uint64_t symbol_of(const struct machine *machine, uint64_t value)
{
    uint64_t rounded = value - machine->alphabet.first + (UINT64_C(1) << (SYMBOL_SHIFT - 1));
    return rounded >> SYMBOL_SHIFT ^ machine->alphabet.order;
}

/* libunwind reads a word once for each of its bytes. */
static bool read_symbol(struct machine *machine, uint64_t address, uint64_t *value)
{
    unsigned symbol = MACHINE_REGISTERS;
    while (symbol < machine->symbols && machine->read_from[symbol] != address)
        symbol++;
    if (symbol == MAX_SYMBOLS)
        return false;
    machine->symbols += symbol == machine->symbols;
    machine->read_from[symbol] = address;
    *value = symbol_value(machine, symbol);
    return true;
}

static bool read_word(void *source, uint64_t address, uint64_t *value)
{
    struct machine *machine = source;
    if (!machine->values && symbol_of(machine, address) < machine->symbols)
        return read_symbol(machine, address, value);
    if (!machine->from_file) {
        if (!module_reader_word(machine->reader, address, value))
            return false;
        machine->last_address = address;
        machine->last_word = *value;
        return true;
    }
    if (file_table_word(machine->from_file, address, value))
        return true;
    if (!machine->reader)
        return false;
    uintptr_t in_memory = address + machine->reader->image.bias;
    bool in_module = image_overlaps(&machine->reader->image, in_memory, 8);
    return module_reader_word(machine->reader, in_module ? in_memory : address, value);
}

__attribute__((noinline)) static int access_new_word(struct machine *machine, unw_word_t address,
                                                     unw_word_t *value, int write)
{
    if (MACHINE_HAS_LINK_REGISTER && address == machine->pc) { /* see `step` */
        *value = 0;
        return machine->looks_at_code++ ? -UNW_EINVAL : 0;
    }
    bool read = !write && ++machine->reads <= MAX_READS && read_word(machine, address, value);
    if (MACHINE_HAS_LINK_REGISTER && read)
        *value &= ~signing_steps_in(&machine->signing, address);
    return read ? 0 : -UNW_EINVAL;
}

/* Most calls ask for the same word again, for its next byte. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    (void)space;
    struct machine *machine = argument;
    if (MACHINE_HAS_LINK_REGISTER || address != machine->last_address || !address || write ||
        machine->from_file || ++machine->reads > MAX_READS)
        return access_new_word(machine, address, value, write);
    *value = machine->last_word;
    return 0;
}

/* The address is always real, since a PLT's rule computes with it. */
static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    (void)space;
    struct machine *machine = argument;
    if (write || number < 0 || number >= MACHINE_REGISTERS)
        return -UNW_EBADREG;
    machine->consulted |= UINT64_C(1) << number;
    *value = number == MACHINE_PC ? machine->pc
             : machine->values    ? machine->values->of[number]
                                  : symbol_value(machine, (unsigned)number);
    return 0;
}

static int access_float(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int write,
                        void *argument)
{
    (void)space, (void)number, (void)value, (void)write, (void)argument;
    return -UNW_EBADREG;
}

/* Never answers UNW_ENOINFO, on which libunwind would start guessing. */
static int find_entry(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *entry,
                      int need_unwind_info, void *argument)
{
    struct machine *machine = argument;
    int result =
        libunwind.search_table(space, address, &machine->table, entry, need_unwind_info, machine);
    if (MACHINE_HAS_LINK_REGISTER && result >= 0 && need_unwind_info && entry->unwind_info)
        machine->signing = signing_steps_of(entry->unwind_info, read_word, machine);
    return result < 0 ? -UNW_EINVAL : 0;
}

static void put_entry(unw_addr_space_t space, unw_proc_info_t *entry, void *argument)
{
    (void)space, (void)entry, (void)argument;
}

static int find_registered_code(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space, (void)list, (void)argument;
    return -UNW_ENOINFO;
}

/* Takes the sorted table at `index`, whose entries count from `base`, if it covers the pc. */
static bool try_table(struct machine *machine, uintptr_t base, uintptr_t index, size_t count)
{
    machine->table = libunwind_table_for(&libunwind, machine->pc, base, index, count);
    /* Asked for the whole entry, libunwind leaks it when it turns out not to cover the address. */
    struct libunwind_entry entry = {0};
    if (!count || find_entry(libunwind.space, machine->pc, &entry.known, 0, machine) != 0)
        return false;
    machine->entry_start = entry.known.start_ip;
    machine->entry_end = entry.known.end_ip;
    return true;
}

/* Its address, if it has the one encoding that linkers write; else 0. */
static uintptr_t find_header(struct module_reader *reader, struct frame_index_header *header)
{
    const ElfW(Phdr) *segment = image_segment(&reader->image, PT_GNU_EH_FRAME);
    if (!segment)
        return 0;
    uintptr_t start = reader->image.bias + segment->p_vaddr;
    module_reader_bytes(reader, start, (uint8_t *)header, sizeof *header);
    return frame_index_is_usual(header) ? start : 0;
}

static bool choose_table(struct machine *machine, const struct span *span)
{
    struct frame_index_header header = {0};
    uintptr_t start = find_header(machine->reader, &header);
    if (start && try_table(machine, start, start + sizeof header, header.count))
        return true;
    if (machine->reader->unreadable)
        return false;
    const struct file_tables *tables = file_tables_get(span_module(span), !start);
    machine->pc -= machine->reader->image.bias;
    for (size_t i = 0; tables && i < FILE_TABLES; i++) {
        const struct file_table *table = machine->from_file = &tables->of[i];
        if (try_table(machine, table->address, table->index_address, table->count))
            return true;
    }
    return false;
}

/* On arm64, libunwind first looks at the code for a signal trampoline. It looks again only if the
 * tables have failed it, and then guesses. */
static enum table_outcome step(struct machine *machine, unw_cursor_t *cursor)
{
    machine->looks_at_code = 0;
    int result = libunwind.init_remote(cursor, libunwind.space, machine);
    if (result >= 0)
        result = libunwind.step(cursor);
    if (result >= 0 && machine->looks_at_code <= 1)
        return result ? TABLE_STEPPED : TABLE_ROOT;
    return machine->reads > MAX_READS ? TABLE_ENDLESS : TABLE_NEEDS_VALUES;
}

/* The call has overwritten the caller's link register. */
static bool get_register(unw_cursor_t *cursor, int number, unw_word_t *value)
{
    return !(MACHINE_HAS_LINK_REGISTER && number == MACHINE_BX) &&
           libunwind.get_reg(cursor, number == MACHINE_PC ? UNW_REG_IP : number, value) >= 0;
}

static struct formula formula_of(const struct machine *machine, unw_cursor_t *cursor, int number)
{
    unw_word_t value;
    if (!get_register(cursor, number, &value))
        return (struct formula){.base = FORMULA_UNKNOWN};
    int32_t outermost_first[FORMULA_MAX_LOADS + 1];
    for (int loads = 0; loads <= FORMULA_MAX_LOADS; loads++) {
        uint64_t symbol = symbol_of(machine, value);
        if (symbol >= machine->symbols)
            break;
        outermost_first[loads] = (int32_t)(value - symbol_value(machine, symbol));
        if (symbol < MACHINE_REGISTERS) {
            struct formula formula = {.base = (uint16_t)symbol, .loads = (uint16_t)loads};
            for (int i = 0; i <= loads; i++)
                formula.offsets[i] = outermost_first[loads - i];
            return formula;
        }
        value = machine->read_from[symbol];
    }
    return (struct formula){.base = FORMULA_TOO_COMPLEX};
}

static enum table_outcome step_on_symbols(struct machine *machine, struct alphabet alphabet,
                                          bool wants_all, struct formulas *formulas)
{
    machine->alphabet = alphabet;
    machine->symbols = MACHINE_REGISTERS;
    machine->consulted = 0;
    unw_cursor_t cursor;
    enum table_outcome outcome = step(machine, &cursor);
    if (outcome != TABLE_STEPPED)
        return outcome;
    /* A register that was read and shows in no result has decided something. */
    uint64_t deciding =
        machine->consulted & ~(UINT64_C(1) << MACHINE_SP | UINT64_C(1) << MACHINE_PC);
    if (MACHINE_HAS_LINK_REGISTER) /* libunwind 1.8 checks it for 0 after each step */
        deciding &= ~(UINT64_C(1) << MACHINE_BP);
    for (int number = 0; number < MACHINE_REGISTERS; number++) {
        const struct formula unchanged = {.base = (uint16_t)number};
        bool is_wanted = wants_all || number == MACHINE_PC || number == MACHINE_SP ||
                         number == MACHINE_BP || number == MACHINE_BX;
        struct formula *formula = &formulas->of[number];
        *formula = is_wanted ? formula_of(machine, &cursor, number) : unchanged;
        if (formula->base < MACHINE_REGISTERS && !formula_equal(formula, &unchanged))
            deciding &= ~(UINT64_C(1) << formula->base);
    }
    return deciding ? TABLE_NEEDS_VALUES : TABLE_STEPPED;
}

static bool are_plain(const struct formulas *formulas)
{
    for (const struct formula *at = formulas->of; at < formulas->of + MACHINE_REGISTERS; at++)
        if (at->base == FORMULA_TOO_COMPLEX || at->loads > 1 ||
            (at->offsets[0] | at->offsets[1]) % 8)
            return false;
    return !formulas->of[MACHINE_SP].loads;
}

static bool passes_trial(void)
{
    uint64_t read_from[MAX_SYMBOLS];
    struct machine machine = {.pc = TRIAL_PC, .from_file = &trial_table, .read_from = read_from};
    const struct formula sp = {.base = MACHINE_SP, .offsets = {TRIAL_FRAME_SIZE}};
    const struct formula pc = {.base = MACHINE_SP, .loads = 1, .offsets = {TRIAL_FRAME_SIZE - 8}};
    struct formulas found;
    return try_table(&machine, trial_table.address, trial_table.index_address, trial_table.count) &&
           step_on_symbols(&machine, odd_alphabet, false, &found) == TABLE_STEPPED &&
           formula_equal(&found.of[MACHINE_SP], &sp) && formula_equal(&found.of[MACHINE_PC], &pc);
}

bool table_step_prepare(struct error *error)
{
    static struct libunwind_accessors accessors = {
        .known.find_proc_info = find_entry,
        .known.put_unwind_info = put_entry,
        .known.get_dyn_info_list_addr = find_registered_code,
        .known.access_mem = access_memory,
        .known.access_reg = access_register,
        .known.access_fpreg = access_float,
    };
    return libunwind.space || libunwind_load(&libunwind, &accessors, passes_trial, error);
}

enum table_outcome table_step_formulas(struct module_reader *reader, const struct span *span,
                                       uintptr_t address, bool wants_all, struct formulas *formulas)
{
    uint64_t read_from[MAX_SYMBOLS];
    struct machine machine = {.reader = reader, .pc = address, .read_from = read_from};
    if (!choose_table(&machine, span))
        return TABLE_NO_ENTRY;
    enum table_outcome outcome = step_on_symbols(&machine, odd_alphabet, wants_all, formulas);
    if (outcome == TABLE_ROOT || (outcome == TABLE_STEPPED && are_plain(formulas)))
        return outcome;

    struct formulas again;
    outcome = step_on_symbols(&machine, alphabets[0], wants_all, formulas);
    if (outcome == TABLE_STEPPED)
        outcome = step_on_symbols(&machine, alphabets[1], wants_all, &again);
    for (int number = 0; outcome == TABLE_STEPPED && number < MACHINE_REGISTERS; number++)
        if (!formula_equal(&formulas->of[number], &again.of[number]))
            formulas->of[number] = (struct formula){.base = FORMULA_TOO_COMPLEX};
    return outcome;
}

enum table_outcome table_step_values(struct module_reader *reader, const struct span *span,
                                     uintptr_t address, struct all_registers *registers)
{
    const struct all_registers before = *registers;
    struct machine machine = {.reader = reader, .pc = address, .values = &before};
    if (!choose_table(&machine, span))
        return TABLE_NO_ENTRY;
    reader->strays = true;
    unw_cursor_t cursor;
    enum table_outcome outcome = step(&machine, &cursor);
    for (int number = 0; outcome == TABLE_STEPPED && number < MACHINE_REGISTERS; number++) {
        unw_word_t value;
        registers->of[number] = get_register(&cursor, number, &value) ? value : 0;
    }
    return outcome;
}

bool table_step_bounds(struct module_reader *reader, const struct span *span, uintptr_t address,
                       struct span *function)
{
    struct machine machine = {.reader = reader, .pc = address};
    if (!choose_table(&machine, span))
        return false;
    *function = (struct span){.start = address - (machine.pc - machine.entry_start),
                              .size = machine.entry_end - machine.entry_start};
    return true;
}
