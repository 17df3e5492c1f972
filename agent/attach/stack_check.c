#include "agent/attach/stack_check.h"

#include <errno.h>
#include <libunwind.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/ptrace.h>

#include "agent/attach/cut_calls.h"
#include "agent/attach/remote.h"
#include "base/frame_index.h"
#include "base/signing_steps.h"

enum {
    MAX_FRAMES = 2048,
    ROOT_FRAMES = 2,  /* of libc, below main or a thread's routine */
    START_SIZE = 128, /* more than _start has */
    BLOCK_SIZE = 4096,
    BLOCKS = 64,
};

#define GET_RSEQ_CONFIGURATION 0x420f /* older headers lack it */

/* libunwind exports this, but declares it in no public header. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                       unw_proc_info_t *, int, void *);

struct frame {
    uintptr_t pc, sp, frame_pointer;
    bool is_signed; /* the return address that it keeps */
    const struct remote_module *module;
};

struct walk {
    const struct target *target;
    const struct held_thread *thread;
    bool lacks_rule; /* libunwind then guesses, and might pass over a frame */
    struct frame frames[MAX_FRAMES];
    size_t depth;
    struct signing_steps signing;
    uintptr_t block_starts[BLOCKS];
    char blocks[BLOCKS][BLOCK_SIZE];
};

static bool read_word(void *argument, uint64_t address, uint64_t *value)
{
    struct walk *walk = argument;
    uintptr_t start = address & -(uintptr_t)BLOCK_SIZE, place = address / BLOCK_SIZE % BLOCKS;
    if (address % sizeof *value) /* for arm64, libunwind reads the code at each frame's address */
        return remote_read(walk->thread->id, address, value, sizeof *value);
    if (!start)
        return false;
    if (walk->block_starts[place] != start) {
        walk->block_starts[place] = 0;
        if (!remote_read(walk->thread->id, start, walk->blocks[place], BLOCK_SIZE))
            return false;
        walk->block_starts[place] = start;
    }
    memcpy(value, walk->blocks[place] + (address - start), sizeof *value);
    return true;
}

static int read_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                       void *argument)
{
    (void)space;
    struct walk *walk = argument;
    if (writes || !read_word(walk, address, value))
        return -UNW_EINVAL;
    if (!TRACEE_SIGNS_RETURNS || address % sizeof *value)
        return 0;
    uint64_t steps = signing_steps_in(&walk->signing, address);
    if (steps)
        walk->frames[walk->depth - 1].is_signed = true;
    *value = address_space_module_at(&walk->target->space, address) ? *value & ~steps
                                                                    : tracee_strip(*value);
    return 0;
}

static int read_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writes,
                         void *argument)
{
    (void)space;
    const struct walk *walk = argument;
    return !writes && tracee_register(&walk->thread->registers, number, value) ? 0 : -UNW_EBADREG;
}

static int find_rule(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *rule, int is_needed,
                     void *argument)
{
    static const uint8_t sorted_table[] = {1, 0x1b, 0x03, 0x3b}; /* as every linker writes it */
    struct walk *walk = argument;
    const struct remote_module *module = address_space_module_at(&walk->target->space, pc);
    struct frame_index_header head;
    int result = -UNW_ENOINFO;
    if (module && remote_read(walk->thread->id, module->unwind_table, &head, sizeof head) &&
        memcmp(&head, sorted_table, sizeof sorted_table) == 0) {
        unw_dyn_info_t table = {.start_ip = module->start,
                                .end_ip = module->end,
                                .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                                .u.rti = {.segbase = module->unwind_table,
                                          .table_data = module->unwind_table + sizeof head,
                                          .table_len = head.count}};
        result = UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, rule, is_needed, walk);
    }
    walk->lacks_rule |= result < 0;
    if (TRACEE_SIGNS_RETURNS && result >= 0 && is_needed && rule->unwind_info && walk->depth)
        walk->signing = signing_steps_of(rule->unwind_info, read_word, walk);
    return result;
}

static void forget_rule(unw_addr_space_t space, unw_proc_info_t *rule, void *argument)
{
    (void)space, (void)rule, (void)argument;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind's type
static int find_no_list(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space, (void)list, (void)argument;
    return -UNW_ENOINFO;
}

/* On arm64, older glibc gives a program's _start no unwind entry. It does clear the frame pointer.
 */
static bool is_start(const struct frame *frame)
{
    return frame->module->is_executable && frame->pc - frame->module->entry < START_SIZE &&
           !frame->frame_pointer;
}

/* STACK_SAFE stands for a whole stack with no signal on it. */
static enum stack_verdict take_frames(struct walk *walk)
{
    static unw_addr_space_t space;
    static unw_accessors_t accessors = {.find_proc_info = find_rule,
                                        .put_unwind_info = forget_rule,
                                        .get_dyn_info_list_addr = find_no_list,
                                        .access_mem = read_memory,
                                        .access_reg = read_register};
    unw_cursor_t cursor;
    if ((!space && !(space = unw_create_addr_space(&accessors, 0))) ||
        unw_init_remote(&cursor, space, walk) != 0)
        return STACK_UNREADABLE;
    for (int more = 1; more;) {
        struct frame *frame = &walk->frames[walk->depth];
        *frame = (struct frame){0};
        unw_get_reg(&cursor, TRACEE_FRAME_POINTER, &frame->frame_pointer);
        unw_get_reg(&cursor, UNW_REG_IP, &frame->pc);
        unw_get_reg(&cursor, UNW_REG_SP, &frame->sp);
        frame->module = address_space_module_at(&walk->target->space, frame->pc - !!walk->depth);
        if (tracee_is_signal_return(walk->thread->id, frame->pc))
            return STACK_IN_HANDLER;
        if (!frame->module || ++walk->depth == MAX_FRAMES)
            return STACK_UNREADABLE;
        more = unw_step(&cursor);
        if (walk->lacks_rule || more < 0)
            return walk->lacks_rule && is_start(frame) ? STACK_SAFE : STACK_UNREADABLE;
    }
    return STACK_SAFE;
}

/* The first of the frames with this role that end just before `end`. */
static size_t start_of_run(const struct walk *walk, size_t end, enum module_role role)
{
    while (end && walk->frames[end - 1].module->role == role)
        end--;
    return end;
}

static bool is_inside(struct code_range function, uintptr_t pc)
{
    return pc - function.start < function.size;
}

bool stack_check_accepts_wait(const struct target *target, const struct system_call *call,
                              uintptr_t pc)
{
    /* Rust and C++ wait through `syscall`, but so do the locks of some allocators. */
    return cut_calls_is_wait(call) ||
           (call->number == SYS_futex && ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
            is_inside(target->syscall_function, pc) && !target->has_own_allocator);
}

static bool is_waiting(const struct walk *walk)
{
    struct system_call call = tracee_system_call(&walk->thread->registers);
    return call.number >= 0 && call.result >= RESTART_FIRST && call.result <= RESTART_LAST &&
           stack_check_accepts_wait(walk->target, &call, walk->frames[0].pc);
}

/* Whether the frames below `end` are libc's way into the loader, as from dlopen or dlclose. That
 * call has then read its return address, if it needs it. */
static bool enters_loader(const struct walk *walk, size_t end)
{
    for (size_t i = 0; end > 1 && i < LOADING_FUNCTIONS; i++) {
        if (is_inside(walk->target->loading_functions[i], walk->frames[end - 1].pc))
            return true;
    }
    return false;
}

static struct stack_judgement judge_frames(const struct walk *walk)
{
    size_t end = walk->depth - (walk->frames[walk->depth - 1].module->role == ROLE_PROGRAM);
    size_t root = start_of_run(walk, end, ROLE_LIBC);
    size_t program = start_of_run(walk, root, ROLE_PROGRAM);
    if (end - root != ROOT_FRAMES || program == root)
        return (struct stack_judgement){.verdict = STACK_BUSY};
    size_t hooks = start_of_run(walk, program, ROLE_SMOLDER);
    if (start_of_run(walk, hooks, ROLE_LIBC) == 0 && (hooks || !program) && is_waiting(walk))
        return (struct stack_judgement){.verdict = STACK_SAFE};
    /* The frames of an allocator in the executable look like the rest. */
    if (walk->target->has_own_allocator)
        return (struct stack_judgement){.verdict = STACK_BUSY};
    if (!program)
        return (struct stack_judgement){.verdict = STACK_SAFE};
    /* We cannot sign another return address. */
    const struct frame *caller = &walk->frames[program], *callee = caller - 1;
    if (!enters_loader(walk, program) || callee->is_signed)
        return (struct stack_judgement){.verdict = STACK_BUSY};
    return (struct stack_judgement){
        STACK_SAFE_ON_RETURN, tracee_return_slot(callee->frame_pointer, caller->sp), caller->pc};
}

/* The kernel would not learn that we had interrupted such a sequence, and not start it again. */
static bool is_in_restartable_sequence(const struct held_thread *thread)
{
    struct {
        uint64_t address;
        uint32_t size, signature, flags, padding;
    } registration = {0};
    struct {
        uint64_t head, start, size;
    } sequence;
    uint64_t current;
    ptrace(GET_RSEQ_CONFIGURATION, thread->id, (void *)sizeof registration, &registration);
    return registration.address &&
           remote_read(thread->id, registration.address + 8, &current, sizeof current) &&
           remote_read(thread->id, current, &sequence, sizeof sequence) &&
           tracee_pc(&thread->registers) - sequence.start < sequence.size;
}

/* The main stack grows when ptrace reads below it. Where any other ends is known only from its
 * guard. */
static bool has_room(const struct address_space *space, const struct held_thread *thread)
{
    uintptr_t sp = tracee_sp(&thread->registers);
    const struct remote_mapping *stack = address_space_mapping_at(space, sp);
    if (!stack || stack == space->mappings)
        return false;
    if (strcmp(stack->name, "[stack]") == 0) {
        errno = 0;
        ptrace(PTRACE_PEEKDATA, thread->id, (void *)(sp - STACK_ROOM), NULL);
        return errno == 0 && stack[-1].end <= sp - STACK_ROOM;
    }
    return stack[-1].end == stack->start && stack[-1].rights[0] == '-' &&
           sp - stack->start >= STACK_ROOM;
}

struct stack_judgement stack_check(const struct target *target, const struct held_thread *thread)
{
    static struct walk walk;
    walk.target = target;
    walk.thread = thread;
    walk.lacks_rule = false;
    walk.depth = 0;
    walk.signing = (struct signing_steps){0};
    memset(walk.block_starts, 0, sizeof walk.block_starts);
    struct stack_judgement judgement = {.verdict = take_frames(&walk)};
    if (judgement.verdict == STACK_SAFE)
        judgement = judge_frames(&walk);
    if (judgement.verdict == STACK_SAFE && is_in_restartable_sequence(thread))
        judgement.verdict = STACK_BUSY;
    if (judgement.verdict == STACK_SAFE && !tracee_can_call(thread->id))
        judgement.verdict = STACK_IN_ODD_MODE;
    if (judgement.verdict == STACK_SAFE && !has_room(&target->space, thread))
        judgement.verdict = STACK_SMALL;
    return judgement;
}
