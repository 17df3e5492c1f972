#include "instrument/unwind/unwind.h"

#include "instrument/os/detours.h"
#include "instrument/os/sanitizers.h"
#include "instrument/unwind/generated.h"
#include "instrument/unwind/guest.h"
#include "instrument/unwind/walk.h"
#include "instrument/unwind/workspace.h"

/* Release in unwind_prepare pairs with acquire in walk_stack. */
static atomic_bool prepared;
static _Thread_local bool has_passed_signal;

bool unwind_prepare(struct error *error)
{
    if (atomic_load_explicit(&prepared, memory_order_acquire))
        return true;
    if (!workspace_prepare() || !rules_prepare() || !modules_prepare())
        return error_set(error, "out of memory for the unwinder's tables");
    if (!learn_prepare(error))
        return false;
    atomic_store_explicit(&prepared, true, memory_order_release);
    return true;
}

/* The warm path: takes every step within one module that has a cached, simple rule and stays in
 * the readable part of the stack. Returns whether it stopped only because it left the module. */
MEMORY_UNCHECKED __attribute__((noinline)) static bool step_quickly(struct walk *walk)
{
    /* Copies, which the compiler need not load again after each store of a frame. */
    struct rules *cache = rules;
    const struct span span = *walk->span;
    const uintptr_t high = walk->stack.high;
    uintptr_t pc = walk->at.pc, sp = walk->at.sp;
    uint64_t *next = walk->next, *end = walk->end;
    bool left_module = false;
    /* The stack pointer only rises from here, so every saved register lies above the low end.
     * Slots that can lie far down are checked one by one. */
    if (sp < walk->stack.low + 8 * (MACHINE_HAS_LINK_REGISTER ? 1 : MACHINE_MAX_SLOT) || sp > high)
        return false;
    if (MACHINE_HAS_LINK_REGISTER)
        walk->at.bx = 0;
    while (next != end) {
        uint64_t frame = pc - 1 + span.to_frame;
        struct rule rule = rules_find(cache, pc - 1, frame);
        uintptr_t caller_sp = sp + (intptr_t)rule.offset;
        if (unlikely(rule.kind != RULE_FROM_SP)) {
            if (rule.kind != RULE_FROM_BP)
                break;
            caller_sp = walk->at.bp + (intptr_t)rule.offset;
            if (caller_sp <= sp)
                break;
        }
        uintptr_t pc_depth = 8 * machine_pc_slot(rule.slots);
        if (unlikely(caller_sp > high || (MACHINE_HAS_LINK_REGISTER && pc_depth > caller_sp - sp)))
            break;
        uintptr_t caller_pc = machine_return_address(memory_word(caller_sp - pc_depth));
        if (unlikely(!caller_pc))
            break;
        if (machine_bp_slot(rule.slots) || machine_bx_slot(rule.slots)) {
            if (machine_bp_slot(rule.slots))
                walk->at.bp = memory_word(caller_sp - 8 * machine_bp_slot(rule.slots));
            if (machine_bx_slot(rule.slots))
                walk->at.bx = memory_word(caller_sp - 8 * machine_bx_slot(rule.slots));
        }
        *next++ = frame;
        sp = caller_sp;
        pc = caller_pc;
        if (unlikely(!span_holds(&span, pc - 1))) {
            left_module = true;
            break;
        }
    }
    walk->at.pc = pc;
    walk->at.sp = sp;
    if (!span.is_ours)
        walk->next = next;
    return left_module;
}

__attribute__((noinline)) static enum progress step_outside_modules(struct walk *walk,
                                                                    uintptr_t address)
{
    if (address != frame_address(address))
        return walk_show(walk, FRAME_NO_UNWIND_DATA) ? step_by_frame_pointer(walk) : FULL;
    if (generated_is_news(address) && (!walk->is_linked || walk_follows_call(walk, walk->at.pc)))
        generated_note(address);
    uintptr_t original = generated_original(address, walk->memory);
    if (original &&
        (span_holds(walk->span, original) || walk_change_module(walk, original) == MODULES_FOUND)) {
        walk->at.pc += original - address;
        return ONWARD;
    }
    return walk_show(walk, frame_of_generated(address)) ? step_by_frame_pointer(walk) : FULL;
}

static enum progress step_carefully(struct walk *walk, uintptr_t address)
{
    uint64_t frame = address + walk->span->to_frame;
    struct rule rule = rules_find(rules, address, frame);
    if (rule.kind == RULE_MISSING)
        rule = learn_rule(address, 0, walk->span, walk->memory);

    /* Compiled code is returned to only after a call. Interpreters make up return addresses. */
    if (walk->is_linked && !rule.ends_call && rule.kind != RULE_NO_ENTRY &&
        rule.kind != RULE_SIGNAL && rule.kind != RULE_FIBER_ROOT)
        return LOST;
    /* Nothing called from these two, and the byte before them is another function's. */
    if (!walk->is_exact && (rule.kind == RULE_SIGNAL || rule.kind == RULE_FIBER_ROOT))
        frame++;
    if (!walk->span->is_ours && !walk_show(walk, frame))
        return FULL;

    if (rule.kind == RULE_FROM_BP && !walk->at.bp && walk->memory == MEMORY_FLEETING)
        return step_by_frame_size(walk, address, rule);
    if (MACHINE_HAS_LINK_REGISTER && walk->has_rough_sp && rule.kind == RULE_FROM_SP)
        return step_by_record(walk, address, rule);
    if (MACHINE_HAS_LINK_REGISTER && walk->is_exact && !walk->context &&
        rule.kind == RULE_GENERAL && rules->general[rule.offset].pc.base == MACHINE_BX)
        return step_from_blocked_leaf(walk, &rules->general[rule.offset]);
    switch (rule.kind) {
    case RULE_FROM_SP:
    case RULE_FROM_BP:
        return walk->all ? step_with_all(walk, address, rule) : step_simply(walk, rule);
    case RULE_GENERAL:
        return walk->all ? step_with_all(walk, address, rule)
                         : step_generally(walk, &rules->general[rule.offset]);
    case RULE_COMPUTED:
        return step_by_libunwind(walk, address);
    case RULE_SIGNAL:
        has_passed_signal = walk->was_interrupted = true;
        return step_over_signal(walk);
    case RULE_NO_ENTRY:
        return step_without_entry(walk, address, rule);
    case RULE_ROOT:
        return reach_root(walk);
    case RULE_FIBER_ROOT:
        return AT_ROOT;
    default:
        return LOST;
    }
}

/* A signal may also lie where the walk has not been: in a frame that a frame pointer skipped, past
 * its end, or between an alternate stack and a record further down. */
static bool reached_by_calls(const struct walk *walk, uintptr_t record, enum progress progress)
{
    return progress == ONWARD && !walk->was_interrupted && !walk->links && record >= walk->first_sp;
}

/* Takes the guest's runs whose records lie below `limit`. */
static enum progress take_runs(struct walk *walk, struct guest *guest, uintptr_t limit,
                               enum progress progress)
{
    while (guest->state == GUEST_HAS_RUN && guest->record < limit) {
        guest->is_at_call = reached_by_calls(walk, guest->record, progress);
        guest->state = guest->take_run(guest, &walk->next, walk->end);
    }
    return guest->state == GUEST_FAILED ? NEEDS_ALL : guest->state == GUEST_FULL ? FULL : progress;
}

static inline bool needs_care(const struct walk *walk, bool with_all)
{
    return with_all || walk->is_exact || walk->is_linked || walk->memory == MEMORY_FLEETING;
}

/* As step_quickly, but stops at the frame that has the next run's record. */
static bool step_quickly_in_host(struct walk *walk, const struct guest *guest)
{
    uintptr_t high = walk->stack.high;
    if (guest->state == GUEST_HAS_RUN && guest->record < high)
        walk->stack.high = guest->record;
    walk->span->is_ours = guest->hides_host && guest->state != GUEST_ABSENT;
    bool left_module = step_quickly(walk);
    walk->stack.high = high;
    return left_module;
}

static enum progress step_in_host(struct walk *walk, struct guest *guest, uintptr_t address)
{
    if (guest->state == GUEST_UNSEEN)
        guest->state = guest->begin(guest);
    if (guest->state != GUEST_FAILED && !needs_care(walk, walk->all)) {
        if (step_quickly_in_host(walk, guest))
            return ONWARD;
        address = walk->at.pc - 1;
    }
    if (guest->state == GUEST_ABSENT)
        return step_carefully(walk, address);
    uint64_t frame = address + walk->span->to_frame;
    walk->span->is_ours = true; /* it is shown, if at all, after the frames that it runs */
    enum progress progress = step_carefully(walk, address);
    progress = take_runs(walk, guest, walk->at.sp, progress);
    bool is_shown = !guest->hides_host && (progress == ONWARD || progress == AT_ROOT);
    return is_shown && !walk_show(walk, frame) ? FULL : progress;
}

/* The guest's callers are known even where the native ones are not. */
static enum progress finish_guest(struct walk *walk, struct guest *guest, enum progress progress)
{
    if (progress == LOST && guest->state == GUEST_UNSEEN)
        guest->state = guest->begin(guest);
    bool has_more = guest->state == GUEST_HAS_RUN && (progress == LOST || progress == AT_ROOT);
    return has_more ? take_runs(walk, guest, UINTPTR_MAX, LOST) : progress;
}

__attribute__((always_inline)) static inline enum progress advance(struct walk *walk, bool with_all,
                                                                   struct guest *guest)
{
    uintptr_t address = walk->at.pc - !walk->is_exact;
    if (!span_holds(walk->span, address)) {
        enum modules_result found = walk_change_module(walk, address);
        if (found != MODULES_FOUND)
            return found == MODULES_NONE ? step_outside_modules(walk, address) : LOST;
    }
    if (guest && span_holds(walk->span, guest->host))
        return step_in_host(walk, guest, address);
    if (needs_care(walk, with_all))
        return step_carefully(walk, address);
    return step_quickly(walk) ? ONWARD : step_carefully(walk, walk->at.pc - 1);
}

/* 0 if it must be done again: with `all`, or without a guest that has failed. */
__attribute__((always_inline)) static inline size_t
walk_stack(struct registers at, struct all_registers *all, struct stack_reader stack,
           uintptr_t context, uint64_t *frames, size_t capacity, struct guest *guest)
{
    /* Field by field: an initialiser clears it all first, which takes as long as several frames. */
    struct walk state, *walk = &state;
    walk->all = all;
    walk->at = at;
    walk->stack = stack;
    walk->context = context;
    walk->is_exact = walk->was_interrupted = context || stack.copy;
    walk->memory = stack.copy ? MEMORY_FLEETING : MEMORY_STEADY;
    walk->is_linked = false;
    if (MACHINE_HAS_LINK_REGISTER)
        walk->has_rough_sp = false;
    walk->leaps = walk->links = 0;
    walk->first_sp = walk->at.sp;
    walk->span = walk->spans;
    walk->spans[0] = walk->spans[1] = (struct span){0};
    walk->first = walk->next = frames;
    walk->end = frames + capacity;
    enum progress progress = atomic_load_explicit(&prepared, memory_order_acquire) ? ONWARD : LOST;
    valgrind_ignore_errors(true); /* a walk reads words that nobody has written */
    if (all && context)
        walk_take_all_from_context(walk);
    while (progress == ONWARD)
        progress = advance(walk, all, guest);
    if (guest)
        progress = finish_guest(walk, guest, progress);
    valgrind_note_written(frames, (size_t)(walk->next - frames) * sizeof *frames);
    valgrind_ignore_errors(false);
    if (progress != AT_ROOT || walk->next == frames) {
        if (progress == NEEDS_ALL)
            return 0;
        walk->next -= walk->next == walk->end;
        *walk->next++ = progress == FULL ? FRAME_TRUNCATED : FRAME_INCOMPLETE;
    }
    return (size_t)(walk->next - frames);
}

static void start_tracking(struct all_registers *all, const uintptr_t *kept)
{
    *all = (struct all_registers){0};
    for (unsigned i = 0; kept && i < MACHINE_KEPT; i++)
        all->of[MACHINE_FIRST_KEPT + i] = kept[i];
}

__attribute__((noinline)) static size_t walk_again(struct registers at, const uintptr_t *kept,
                                                   struct stack_reader stack, uintptr_t context,
                                                   uint64_t *frames, size_t capacity)
{
    struct all_registers all;
    start_tracking(&all, kept);
    return walk_stack(at, &all, stack, context, frames, capacity, NULL);
}

__attribute__((noinline)) static size_t walk_with_guest(struct registers at, const uintptr_t *kept,
                                                        struct stack_reader stack,
                                                        uintptr_t context, uint64_t *frames,
                                                        size_t capacity, struct guest *guest)
{
    struct all_registers all;
    for (struct all_registers *tracked = NULL;; tracked = &all) {
        guest->state = GUEST_UNSEEN;
        size_t count = walk_stack(at, tracked, stack, context, frames, capacity, guest);
        if (count)
            return count;
        if (tracked || guest->state == GUEST_FAILED)
            return walk_again(at, kept, stack, context, frames, capacity);
        start_tracking(&all, kept);
    }
}

__attribute__((used)) size_t unwind_from_caller(uint64_t *frames, size_t capacity,
                                                const struct machine_call *call, uintptr_t bp)
{
    uintptr_t sp = (uintptr_t)(call + 1);
    size_t count = walk_stack((struct registers){call->pc, sp, bp, call->bx}, NULL,
                              stack_own(sp, sp - 8), 0, frames, capacity, NULL);
    return likely(count) ? count
                         : walk_again((struct registers){call->pc, sp, bp, call->bx}, call->kept,
                                      stack_own(sp, sp - 8), 0, frames, capacity);
}

__attribute__((used)) size_t unwind_from_caller_with_guest(uint64_t *frames, size_t capacity,
                                                           const struct machine_call *call,
                                                           uintptr_t bp, struct guest *guest)
{
    uintptr_t sp = (uintptr_t)(call + 1);
    return walk_with_guest((struct registers){call->pc, sp, bp, call->bx}, call->kept,
                           stack_own(sp, sp - 8), 0, frames, capacity, guest);
}

bool unwind_is_in_handler(void)
{
    uint64_t frames[64];
    has_passed_signal = false;
    atomic_signal_fence(memory_order_seq_cst);
    unwind_here(frames, sizeof frames / sizeof *frames);
    return has_passed_signal;
}

static inline struct registers registers_in(uintptr_t context)
{
    return (struct registers){
        detours_origin(memory_word(context + machine_context_offset(MACHINE_PC))),
        memory_word(context + machine_context_offset(MACHINE_SP)),
        memory_word(context + machine_context_offset(MACHINE_BP)),
        memory_word(context + machine_context_offset(MACHINE_BX))};
}

size_t unwind_signal_with_guest(const void *context, uint64_t *frames, size_t capacity,
                                struct guest *guest)
{
    uintptr_t saved = (uintptr_t)context;
    struct registers at = registers_in(saved);
    return walk_with_guest(at, NULL, stack_own(at.sp, saved), saved, frames, capacity, guest);
}

size_t unwind_signal(const void *context, uint64_t *frames, size_t capacity)
{
    uintptr_t saved = (uintptr_t)context;
    struct registers at = registers_in(saved);
    size_t count = walk_stack(at, NULL, stack_own(at.sp, saved), saved, frames, capacity, NULL);
    return count ? count : walk_again(at, NULL, stack_own(at.sp, saved), saved, frames, capacity);
}

size_t unwind_blocked(uintptr_t pc, uintptr_t sp, uint64_t *frames, size_t capacity)
{
    uint64_t copy[SYSTEM_PAGE / 8];
    struct registers at = {.pc = pc, .sp = sp};
    struct stack_reader stack = {.copy = copy};
    size_t count = walk_stack(at, NULL, stack, 0, frames, capacity, NULL);
    return count ? count : walk_again(at, NULL, stack, 0, frames, capacity);
}

size_t unwind_blocked_with_guest(uintptr_t pc, uintptr_t sp, uint64_t *frames, size_t capacity,
                                 struct guest *guest)
{
    uint64_t copy[SYSTEM_PAGE / 8];
    return walk_with_guest((struct registers){.pc = pc, .sp = sp}, NULL,
                           (struct stack_reader){.copy = copy}, 0, frames, capacity, guest);
}
