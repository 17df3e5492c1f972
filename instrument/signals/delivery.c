#include "instrument/signals/delivery.h"

#include <errno.h>

#include "instrument/os/signal_guard.h"
#include "instrument/signals/dispositions.h"
#include "instrument/signals/lent_stack.h"
#include "instrument/signals/masks.h"
#include "instrument/signals/put_off.h"
#include "instrument/signals/sharing.h"

enum { RESTORER_SIZE = 16 };

/* Frames move by multiples of 64 bytes. */
enum { NOTHING_TO_DELIVER = 1 };

/* Signals that were put off while a frame was being moved, and stay blocked until it has been. */
static _Thread_local uint64_t awaiting_move;

static void take_default_action(int number)
{
    if (signal_is_ignored_by_default(number))
        return;
    dispositions_surrender(number);
    system_call(SYS_tgkill, system_call(SYS_getpid), system_call(SYS_gettid), number);
}

/* smolder's share of a covered signal. `*handler` gets the program's. Returns the mask that the
 * kernel had set. */
static uint64_t share(int number, siginfo_t *info, ucontext_t *context,
                      struct program_handler *handler)
{
    uint64_t mask = system_block_signals();
    if (context && masks_close(number, context)) {
        sharing_give_back(info);
        handler->function = SIG_IGN;
    } else {
        bool was_ours = sharing_notify(number);
        *handler = dispositions_take(number);
        if (handler->function == SIG_DFL && !was_ours)
            take_default_action(number);
    }
    system_restore_signals(mask);
    return mask;
}

/* Returns the program's handler, if it is to run, with the signal mask set for it. */
PROCESSOR_ALIGNS_STACK __attribute__((noinline)) static void *prepare(int number, siginfo_t *info,
                                                                      ucontext_t *context)
{
    int saved_errno = errno;
    struct program_handler handler = dispositions_peek(number);
    bool has_mask_of_ticks = dispositions_are_covered(number) &&
                             signal_guard_is_in(share(number, info, context, &handler));
    errno = saved_errno;
    if (!is_handler(handler.function))
        return NULL;
    uint64_t mask, awaiting = awaiting_move & ~handler.mask;
    awaiting_move = 0;
    if (context && (masks_ended_wait(context, &mask) || has_mask_of_ticks)) {
        mask |= handler.mask;
        system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask, PROCESSOR_OWN_MASK);
    } else if (awaiting) {
        system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &awaiting, NULL, sizeof awaiting,
                    PROCESSOR_OWN_MASK);
    }
    return handler.function;
}

/* The handler may call our hooks. */
PROCESSOR_ALIGNS_STACK __attribute__((noinline)) static void
call_aligned(int number, siginfo_t *info, void *context, void (*handler)(int, siginfo_t *, void *))
{
    handler(number, info, context);
    __asm__ volatile(""); /* a tail call would undo the alignment */
}

/* The kernel, too, passes all three arguments to either kind of handler. */
SIGNAL_EDGE static void deliver(int number, siginfo_t *info, void *context)
{
    signal_guard_enter();
    void (*handler)(int, siginfo_t *, void *) = prepare(number, info, context);
    signal_guard_leave();
    if (handler && (uintptr_t)context % 16)
        call_aligned(number, info, context, handler);
    else if (handler)
        handler(number, info, context);
}

/* A signal that interrupted smolder waits until a section has ended, or until the handler below it
 * is on its proper stack. */
static bool must_wait(int number, siginfo_t *info, ucontext_t *context)
{
    bool in_section = signal_guard_is_in(signal_bits(&context->uc_sigmask));
    if (!(in_section || lent_stack_is_being_left(context)) || !put_off(number, info, context))
        return false;
    if (!in_section)
        awaiting_move |= signal_bit(number);
    return true;
}

/* How far the signal's frame has been moved. `restorer` is 0 unless the kernel called us. */
PROCESSOR_ALIGNS_STACK __attribute__((noinline)) static intptr_t
receive(int number, siginfo_t *info, ucontext_t *context, bool is_nested, uintptr_t restorer)
{
    if (dispositions_are_covered(number) && sharing_take_tick(info, context))
        return NOTHING_TO_DELIVER;
    if (!restorer)
        return 0;
    uintptr_t pc = processor_context_pc(context);
    if ((is_nested || signal_guard_is_edge(pc) || pc - restorer < RESTORER_SIZE) &&
        must_wait(number, info, context))
        return NOTHING_TO_DELIVER;
    awaiting_move &= ~signal_bit(number);
    put_off_restore_order(number, info);
    struct program_handler handler = dispositions_peek(number);
    return is_handler(handler.function) ? lent_stack_move_frame(context, handler.flags) : 0;
}

/* These end in tail calls, so that the program's handler has the kernel's frame right below it. */
SIGNAL_EDGE void delivery_entry(int number, siginfo_t *info, void *context)
{
    bool is_nested = signal_guard_enter();
    uintptr_t restorer =
        processor_is_signal_frame(context) ? (uintptr_t)__builtin_return_address(0) : 0;
    intptr_t shift = receive(number, info, context, is_nested, restorer);
    signal_guard_leave();
    if (shift == 0)
        deliver(number, info, context);
    else if (shift != NOTHING_TO_DELIVER)
        processor_enter_signal_frame(number, (char *)info + shift, (char *)context + shift, deliver,
                                     restorer);
}
