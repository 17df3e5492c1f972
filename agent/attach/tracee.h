/* What the tracer needs of the processor. A port adds files like tracee_x86_64.[ch]. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#ifdef __x86_64__
#include "agent/attach/tracee_x86_64.h"
#else
#include "agent/attach/tracee_arm64.h"
#endif

/* A stopped thread's state in a system call. `number` is negative if it is in none. */
struct system_call {
    long number, result;
    uintptr_t arguments[6];
};

/* Results that only a tracer sees: the kernel will make the call again. */
enum {
    RESTART_FIRST = -516,
    RESTART_BY_BLOCK = -516,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_ALWAYS = -513,
    RESTART_LAST = -512
};

bool tracee_runs(const ElfW(Ehdr) * file);
/* `status` is the text of /proc/PID/status. */
bool tracee_checks_returns(const char *status);

/* Comes just before a thread's first stop, with `registers` all zero. */
void tracee_expect_stop(pid_t thread, tracee_registers *registers);
/* `registers` has those of the stop before. `signal` is the one about to be delivered, or 0. */
bool tracee_get_registers(pid_t thread, tracee_registers *registers, bool is_at_system_call,
                          int signal);
/* `registers` has those of this stop, and gets the wanted ones. */
bool tracee_set_registers(pid_t thread, tracee_registers *registers,
                          const tracee_registers *wanted);
/* Comes just before the thread is let go. */
void tracee_expect_release(pid_t thread, tracee_registers *registers);
/* False in a mode that no function may be called in, or that our frame cannot hold. */
bool tracee_can_call(pid_t thread);
/* A word of the stack, without the signature that a return address may have. */
uintptr_t tracee_strip(uintptr_t word);

uintptr_t tracee_pc(const tracee_registers *registers);
uintptr_t tracee_sp(const tracee_registers *registers);
uintptr_t tracee_thread_pointer(const tracee_registers *registers);
/* By libunwind's number. */
bool tracee_register(const tracee_registers *registers, int number, uintptr_t *value);
struct system_call tracee_system_call(const tracee_registers *registers);
void tracee_set_system_call(tracee_registers *registers, const struct system_call *call);
/* Whether the stop may have ended a call early, of which too little is known to go on with it. */
bool tracee_has_lost_call(const tracee_registers *registers);
/* At a stop for a system call: whether it has yet to be made. */
bool tracee_is_entering(const tracee_registers *registers);
/* Whether the code at `pc` returns from a signal handler. */
bool tracee_is_signal_return(pid_t id, uintptr_t pc);
/* The same state for user code to go on with: a call that was interrupted is made again. */
tracee_registers tracee_resumable(pid_t id, const tracee_registers *registers);

/* A few instructions for the process. Each runs to a proper end without a tracer. */
struct stub {
    uint8_t code[TRACEE_STUB_BYTES];
    /* A harmless system call returns to this offset, where a tracer that is alive takes over. */
    size_t landing;
};

/* Calls: this stub gives the word with the thread's dlerror state our value, and runs the function.
 * Then it puts back that word and errno, and returns through a signal frame. So the one change of
 * the registers both starts a call and makes sure that it is undone. */
struct stub tracee_call_stub(void);

struct call {
    uintptr_t stub, function, arguments[2];
    uintptr_t frame; /* from tracee_push_frame */
    uintptr_t errno_address, word_address;
    int errno_value;
    uintptr_t word_value, own_word_value;
};

struct vector_state {
    _Alignas(64) uint8_t bytes[TRACEE_VECTOR_BYTES];
    size_t size;
};

bool tracee_get_vectors(pid_t thread, struct vector_state *state);
bool tracee_set_vectors(pid_t thread, struct vector_state *state);
/* Gives the thread the floating-point mode that a function expects. */
bool tracee_reset_vectors(pid_t thread, const struct vector_state *state);
/* Writes, below `top`, the frame that a signal would leave. Returns its address, or 0. */
uintptr_t tracee_push_frame(pid_t thread, uintptr_t top, uintptr_t stub,
                            const tracee_registers *registers, const struct vector_state *vectors,
                            uint64_t mask);
void tracee_begin_call(tracee_registers *registers, const struct call *call);
/* At the stub's landing: what the function returned, and what it had left in the word. */
uintptr_t tracee_end_call(const tracee_registers *registers, uintptr_t *word);

/* Detours: a function that the program has called returns to this stub, which goes on to `pc`. */
struct stub tracee_detour_stub(uintptr_t pc);
/* Where that function keeps its return address, given its own frame pointer. */
uintptr_t tracee_return_slot(uintptr_t frame_pointer, uintptr_t callers_sp);
/* At the stub's landing: makes the registers what they will be at `pc`. */
void tracee_end_detour(tracee_registers *registers, uintptr_t pc);

/* Remainders: this stub makes one more system call, adds what the earlier ones had done to its
 * result, and goes on after the program's own. */
struct stub tracee_remainder_stub(void);
/* Just after a system call: the stack pointer that the program had, also if the stub made it. */
uintptr_t tracee_programs_sp(pid_t thread, const tracee_registers *registers);
/* Changes the registers to make `rest`, using the stack below `top`. If the stub's own call was the
 * one cut short, it takes no more stack. */
bool tracee_begin_remainder(pid_t thread, tracee_registers *registers, uintptr_t top,
                            uintptr_t stub, const struct system_call *rest);
