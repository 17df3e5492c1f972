/* libunwind takes one step on a machine that does not exist. Each register starts as a symbol,
 * far from any real address, and each read near a symbol yields a new one. What the registers
 * hold afterwards spells out how they were computed. */
#include "instrument/unwind/learn.h"

#include "instrument/unwind/libunwind.h"
#include "instrument/unwind/workspace.h"
#include "instrument/unwind/x86_64.h"

#define FIRST_SYMBOL (UINT64_C(1) << 62)
enum { SYMBOL_SHIFT = 32, MAX_SYMBOLS = 64 };

/* libunwind reads a byte at a time, but a page is checked or copied only once. */
enum { PAGES = 16 };
/* Ends an expression that loops. */
enum { MAX_READS = 1 << 20 };

struct lesson {
    uintptr_t address;
    const struct span *span;
    enum memory_kind memory;
    struct rule rule;
};

struct machine {
    const struct lesson *lesson;
    struct image *image;
    unw_dyn_info_t table;
    bool unreadable; /* the module went away, so the outcome says nothing about its file */
    unsigned reads, symbols, next_page, last_page;
    uint64_t *read_from; /* for each symbol that is not a register */
    uintptr_t pages[PAGES];
    uint64_t (*copies)[SYSTEM_PAGE / 8]; /* of the pages, if the memory is fleeting */
};

static struct libunwind libunwind;
static uintptr_t fiber_return;

static uint64_t symbol_value(unsigned symbol)
{
    return FIRST_SYMBOL + ((uint64_t)symbol << SYMBOL_SHIFT);
}

/* The nearest symbol; MAX_SYMBOLS or more for a value that is near none. */
static uint64_t symbol_of(uint64_t value)
{
    return (value - FIRST_SYMBOL + (UINT64_C(1) << (SYMBOL_SHIFT - 1))) >> SYMBOL_SHIFT;
}

static bool find_page(struct machine *machine, uintptr_t page)
{
    if (machine->pages[machine->last_page] == page)
        return true;
    for (machine->last_page = 0; machine->last_page < PAGES; machine->last_page++)
        if (machine->pages[machine->last_page] == page)
            return true;
    unsigned place = machine->last_page = machine->next_page++ % PAGES;
    machine->pages[place] = 0;
    if (!image_overlaps(machine->image, page, SYSTEM_PAGE))
        return false;
    if (machine->lesson->memory == MEMORY_STEADY
            ? !memory_is_readable(page)
            : !memory_copy(MEMORY_FLEETING, machine->copies[place], page, SYSTEM_PAGE)) {
        machine->unreadable = true;
        return false;
    }
    machine->pages[place] = page;
    return true;
}

static bool read_module_word(struct machine *machine, uintptr_t address, uint64_t *value)
{
    if (address % 8 || address < SYSTEM_PAGE ||
        !find_page(machine, address & -(uintptr_t)SYSTEM_PAGE))
        return false;
    *value = machine->lesson->memory == MEMORY_STEADY
                 ? memory_word(address)
                 : machine->copies[machine->last_page][address % SYSTEM_PAGE / 8];
    return true;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    (void)space;
    struct machine *machine = argument;
    if (write || ++machine->reads > MAX_READS)
        return -UNW_EINVAL;
    if (symbol_of(address) >= machine->symbols)
        return read_module_word(machine, address, value) ? 0 : -UNW_EINVAL;
    if (machine->symbols == MAX_SYMBOLS)
        return -UNW_EINVAL;
    machine->read_from[machine->symbols] = address;
    *value = symbol_value(machine->symbols++);
    return 0;
}

/* The address is real, since a PLT's rule computes with it. */
static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    (void)space;
    const struct machine *machine = argument;
    if (write || number < 0 || number >= MACHINE_REGISTERS)
        return -UNW_EBADREG;
    *value = number == MACHINE_PC ? machine->lesson->address : symbol_value((unsigned)number);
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

bool learn_prepare(struct error *error)
{
    static unw_accessors_t accessors = {
        .find_proc_info = find_entry,
        .put_unwind_info = put_entry,
        .get_dyn_info_list_addr = find_registered_code,
        .access_mem = access_memory,
        .access_reg = access_register,
        .access_fpreg = access_float,
    };
    fiber_return = machine_fiber_return();
    return libunwind.space || libunwind_load(&libunwind, &accessors, error);
}

/* Finds the sorted table in .eh_frame_hdr, in the one encoding that linkers write. */
static bool find_table(struct machine *machine)
{
    enum { UDATA4 = 0x03, SDATA4 = 0x0b, DATA_RELATIVE = 0x30 };
    struct {
        uint8_t version, frames_encoding, count_encoding, table_encoding;
        uint32_t frames, count;
    } header = {0};
    const ElfW(Phdr) *segment = image_segment(machine->image, PT_GNU_EH_FRAME);
    if (!segment)
        return false;
    uintptr_t start = machine->image->bias + segment->p_vaddr;
    machine->unreadable = !memory_copy(machine->lesson->memory, &header, start, sizeof header);
    if (header.version != 1 || (header.frames_encoding & 7) != UDATA4 ||
        header.count_encoding != UDATA4 || header.table_encoding != (DATA_RELATIVE | SDATA4) ||
        !header.count)
        return false;
    const struct span *span = machine->lesson->span;
    machine->table = (unw_dyn_info_t){
        .start_ip = span->start,
        .end_ip = span->start + span->size,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = start, .table_data = start + sizeof header, .table_len = header.count},
    };
    return true;
}

static struct formula formula_of(const struct machine *machine, unw_cursor_t *cursor, int number)
{
    const struct formula unknown = {.base = FORMULA_UNKNOWN};
    unw_word_t value;
    if (libunwind.get_reg(cursor, number, &value) < 0)
        return unknown;
    int32_t outermost_first[FORMULA_MAX_LOADS + 1];
    for (int loads = 0; loads <= FORMULA_MAX_LOADS; loads++) {
        uint64_t symbol = symbol_of(value);
        if (symbol >= machine->symbols)
            break;
        outermost_first[loads] = (int32_t)(value - symbol_value((unsigned)symbol));
        if (symbol < MACHINE_REGISTERS) {
            struct formula formula = {.base = (uint16_t)symbol, .loads = (uint16_t)loads};
            for (int i = 0; i <= loads; i++)
                formula.offsets[i] = outermost_first[loads - i];
            return formula;
        }
        value = machine->read_from[symbol];
    }
    return unknown;
}

static struct rule rule_from_tables(struct machine *machine)
{
    /* Asked for the whole entry, libunwind leaks it when it turns out not to cover the address. */
    unw_proc_info_t entry = {0};
    if (!find_table(machine) ||
        find_entry(libunwind.space, machine->lesson->address, &entry, 0, machine) < 0)
        return (struct rule){.kind = RULE_NO_ENTRY};
    unw_cursor_t cursor;
    int result = libunwind.init_remote(&cursor, libunwind.space, machine);
    if (result >= 0)
        result = libunwind.step(&cursor);
    if (result <= 0)
        return (struct rule){.kind = result ? RULE_UNUSABLE : RULE_ROOT};
    struct general_rule general = {
        .pc = formula_of(machine, &cursor, MACHINE_PC),
        .sp = formula_of(machine, &cursor, MACHINE_SP),
        .bp = formula_of(machine, &cursor, MACHINE_BP),
        .bx = formula_of(machine, &cursor, MACHINE_BX),
    };
    return rules_condense(&general);
}

/* Bytes that cannot be read, as before a module's first instruction, count as zero. */
static struct machine_code inspect_code(const struct lesson *lesson)
{
    uint8_t code[MACHINE_CODE_SIZE] = {0};
    uintptr_t start = lesson->address - MACHINE_CODE_BEFORE;
    if (!memory_copy(lesson->memory, code, start, sizeof code))
        for (size_t i = 0; i < sizeof code; i++)
            memory_copy(lesson->memory, &code[i], start + i, 1);
    return machine_inspect(code);
}

static void learn(void *argument)
{
    struct lesson *lesson = argument;
    uint64_t frame = lesson->address + lesson->span->to_frame;
    /* Another thread may have added it while we waited. */
    lesson->rule = rules_find(rules, lesson->address, frame);
    if (lesson->rule.kind != RULE_MISSING)
        return;

    /* Apart from the machine, so that they are not cleared each time. */
    struct image image;
    uint64_t read_from[MAX_SYMBOLS], copies[PAGES][SYSTEM_PAGE / 8];
    struct machine machine = {.lesson = lesson,
                              .image = &image,
                              .symbols = MACHINE_REGISTERS,
                              .read_from = read_from,
                              .copies = copies};
    if (!modules_read_image(lesson->span, lesson->memory, &image))
        return;
    struct rule rule = rule_from_tables(&machine);

    struct machine_code code = inspect_code(lesson);
    if (lesson->address + 1 == fiber_return)
        rule = (struct rule){.kind = RULE_FIBER_ROOT};
    else if (rule.kind == RULE_NO_ENTRY && code.before_sigreturn)
        rule.kind = RULE_SIGNAL;
    else if (rule.kind == RULE_NO_ENTRY)
        rule.offset = code.frame_size;
    rule.ends_call = code.ends_call;

    if (machine.unreadable || !modules_still_holds(lesson->span, lesson->memory))
        return;
    rules_add(lesson->address, frame, rule);
    lesson->rule = rule;
}

struct rule learn_rule(uintptr_t address, const struct span *span, enum memory_kind memory)
{
    struct lesson lesson = {.address = address, .span = span, .memory = memory};
    workspace_run(WORKSPACE_LIBUNWIND, learn, &lesson);
    return lesson.rule;
}
