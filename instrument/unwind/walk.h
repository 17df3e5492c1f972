/* The state of a walk, and the kinds of step that it can take. Context: anywhere. */
#pragma once

#include "instrument/unwind/learn.h"
#include "instrument/unwind/stack_reader.h"

/* Steps that may move down the stack. All others move up, so a walk always ends. */
enum { WALK_MAX_LEAPS = 256 };

/* On NEEDS_ALL the walk starts again, and tracks every register. */
enum progress { ONWARD, AT_ROOT, LOST, FULL, NEEDS_ALL };

struct walk {
    struct registers at;
    struct all_registers *all; /* or NULL; `at` has the last word on its four */
    bool was_interrupted;      /* this frame or an earlier one */
    uintptr_t context; /* if the frame was interrupted: its ucontext_t, with every register */
    bool is_exact;     /* pc is the next instruction, not a return address */
    bool is_linked;    /* reached by a register that may hold anything, so not yet to be trusted */
    bool has_rough_sp; /* with a link register: sp may be lower than it really is */
    enum memory_kind memory;
    unsigned leaps, links;
    uintptr_t first_sp; /* where the walk entered the stack that it is on */
    struct stack_reader stack;
    struct span *span, spans[2]; /* stacks tend to alternate between two modules */
    uint64_t *first, *next, *end;
};

static inline bool walk_show(struct walk *walk, uint64_t frame)
{
    if (walk->next == walk->end)
        return false;
    *walk->next++ = frame;
    return true;
}

static inline enum progress move_to(struct walk *walk, struct registers caller)
{
    if (caller.sp <= walk->at.sp && ++walk->leaps > WALK_MAX_LEAPS)
        return LOST;
    caller.pc = machine_return_address(caller.pc);
    walk->at = caller;
    if (MACHINE_HAS_LINK_REGISTER)
        walk->has_rough_sp = false;
    walk->context = 0;
    walk->is_exact = walk->is_linked = false;
    return caller.pc ? ONWARD : LOST;
}

static inline enum progress step_simply(struct walk *walk, struct rule rule)
{
    struct registers caller = walk->at;
    struct stack_reader *stack = &walk->stack;
    uintptr_t bp_slot = machine_bp_slot(rule.slots), bx_slot = machine_bx_slot(rule.slots);
    if (MACHINE_HAS_LINK_REGISTER)
        caller.bx = 0;
    caller.sp = (rule.kind == RULE_FROM_BP ? caller.bp : caller.sp) + (intptr_t)rule.offset;
    if (caller.sp <= walk->at.sp ||
        (bp_slot && !stack_read(stack, caller.sp - 8 * bp_slot, &caller.bp)) ||
        (bx_slot && !stack_read(stack, caller.sp - 8 * bx_slot, &caller.bx)) ||
        !stack_read(stack, caller.sp - 8 * machine_pc_slot(rule.slots), &caller.pc))
        return LOST;
    /* Some fiber libraries start a stack with a null return address. */
    if (!caller.pc && rule.kind == RULE_FROM_SP && !walk->links && walk->memory == MEMORY_STEADY)
        return AT_ROOT;
    return move_to(walk, caller);
}

static inline enum progress reach_root(struct walk *walk)
{
    if (walk->memory == MEMORY_STEADY)
        stack_reached_root(walk->first_sp, walk->at.pc, walk->at.sp);
    return AT_ROOT;
}

/* Makes `span` the module that holds `address`, which the current one does not. */
enum modules_result walk_change_module(struct walk *walk, uintptr_t address);
/* Whether the instruction before `pc` is a call. Makes system calls. */
bool walk_follows_call(const struct walk *walk, uintptr_t pc);
/* Fills in `all`, if the walk has it, from `context`. */
void walk_take_all_from_context(struct walk *walk);

/* The rarer steps, in steps.c. */
enum progress step_generally(struct walk *walk, const struct general_rule *rule);
enum progress step_with_all(struct walk *walk, uintptr_t address, struct rule rule);
enum progress step_by_libunwind(struct walk *walk, uintptr_t address);
enum progress step_over_signal(struct walk *walk);
enum progress step_by_frame_size(struct walk *walk, uintptr_t address, struct rule rule);
enum progress step_by_frame_pointer(struct walk *walk);
enum progress step_by_record(struct walk *walk, uintptr_t address, struct rule rule);
enum progress step_from_blocked_leaf(struct walk *walk, const struct general_rule *rule);
enum progress step_without_entry(struct walk *walk, uintptr_t address, struct rule rule);
