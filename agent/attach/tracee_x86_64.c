#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <ucontext.h>

#include "agent/attach/remote.h"
#include "agent/attach/tracee.h"

enum { SYSCALL_SIZE = 2, DIRECTION_FLAG = 1 << 10 };

#define SYSCALL 0x0f, 0x05
#define MOV_TO_EAX(number) 0xb8, (number), 0, 0, 0
#define MOV_RAX_TO_RDI 0x48, 0x89, 0xc7

bool tracee_runs(const ElfW(Ehdr) * file)
{
    return file->e_ident[EI_CLASS] == ELFCLASS64 && file->e_machine == EM_X86_64;
}

bool tracee_checks_returns(const char *status)
{
    return strncmp(remote_field(status, "x86_Thread_features"), "shstk", strlen("shstk")) == 0;
}

void tracee_expect_stop(pid_t thread, tracee_registers *registers)
{
    (void)thread, (void)registers;
}

bool tracee_get_registers(pid_t thread, tracee_registers *registers, bool is_at_system_call,
                          int signal)
{
    (void)is_at_system_call, (void)signal;
    return remote_get_set(thread, NT_PRSTATUS, registers, sizeof *registers);
}

bool tracee_set_registers(pid_t thread, tracee_registers *registers, const tracee_registers *wanted)
{
    *registers = *wanted;
    return remote_put_set(thread, NT_PRSTATUS, registers, sizeof *registers);
}

void tracee_expect_release(pid_t thread, tracee_registers *registers)
{
    (void)thread, (void)registers;
}

bool tracee_can_call(pid_t thread)
{
    (void)thread;
    return true;
}

uintptr_t tracee_strip(uintptr_t word)
{
    return word;
}

uintptr_t tracee_pc(const tracee_registers *registers)
{
    return registers->rip;
}

uintptr_t tracee_sp(const tracee_registers *registers)
{
    return registers->rsp;
}

uintptr_t tracee_thread_pointer(const tracee_registers *registers)
{
    return registers->fs_base;
}

bool tracee_register(const tracee_registers *r, int number, uintptr_t *value)
{
    const uintptr_t all[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
                             r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};
    bool is_known = (size_t)number < sizeof all / sizeof *all;
    *value = is_known ? all[number] : 0;
    return is_known;
}

struct system_call tracee_system_call(const tracee_registers *r)
{
    return (struct system_call){
        (long)r->orig_rax, (long)r->rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};
}

void tracee_set_system_call(tracee_registers *r, const struct system_call *call)
{
    unsigned long long *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        *places[i] = call->arguments[i];
    r->orig_rax = (unsigned long long)call->number;
    r->rax = (unsigned long long)call->result;
}

bool tracee_has_lost_call(const tracee_registers *registers)
{
    (void)registers;
    return false;
}

bool tracee_is_entering(const tracee_registers *registers)
{
    return (long)registers->rax == -ENOSYS;
}

bool tracee_is_signal_return(pid_t id, uintptr_t pc)
{
    static const uint8_t usual[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, SYSCALL};
    static const uint8_t shorter[] = {MOV_TO_EAX(SYS_rt_sigreturn), SYSCALL};
    uint8_t code[sizeof usual];
    return remote_read(id, pc, code, sizeof code) &&
           (memcmp(code, usual, sizeof usual) == 0 || memcmp(code, shorter, sizeof shorter) == 0);
}

static const uint8_t timed_waits[] = {SYS_poll, SYS_nanosleep, SYS_clock_nanosleep, SYS_futex};

/* From glibc 2.41 on, all waits share one function. The call's number is its seventh argument, and
 * so lies just above a return address in libc. */
static long number_on_stack(pid_t id, const tracee_registers *registers)
{
    enum { CALL = 0xe8, CALL_SIZE = 5, LIBC_REACH = 1 << 20 };
    uint64_t words[16];
    if (!remote_read(id, registers->rsp, words, sizeof words))
        return SYS_restart_syscall;
    for (size_t i = 1; i < sizeof words / sizeof *words; i++) {
        uint8_t before;
        if (words[i] <= UINT8_MAX && memchr(timed_waits, (int)words[i], sizeof timed_waits) &&
            words[i - 1] - registers->rip + LIBC_REACH < 2 * (uint64_t)LIBC_REACH &&
            remote_read(id, words[i - 1] - CALL_SIZE, &before, 1) && before == CALL)
            return (long)words[i];
    }
    return SYS_restart_syscall;
}

/* After an earlier stop, a timed wait goes on as restart_syscall, whose state does not survive a
 * return from a signal. The code just before it tells which wait it was. */
static long number_to_repeat(pid_t id, const tracee_registers *registers)
{
    uint8_t code[32];
    if (registers->orig_rax != SYS_restart_syscall ||
        !remote_read(id, registers->rip - sizeof code, code, sizeof code))
        return (long)registers->orig_rax;
    for (size_t at = sizeof code - SYSCALL_SIZE - 5; at > 0; at--) {
        if (memchr(timed_waits, code[at + 1], sizeof timed_waits) &&
            memcmp(code + at, (uint8_t[]){MOV_TO_EAX(code[at + 1])}, 5) == 0)
            return code[at + 1];
    }
    return number_on_stack(id, registers);
}

tracee_registers tracee_resumable(pid_t id, const tracee_registers *registers)
{
    tracee_registers resumable = *registers;
    struct system_call call = tracee_system_call(registers);
    if (call.number >= 0 && call.result >= RESTART_FIRST && call.result <= RESTART_LAST) {
        resumable.rax = (unsigned long long)number_to_repeat(id, registers);
        resumable.rip -= SYSCALL_SIZE;
    }
    resumable.orig_rax = -1ULL;
    return resumable;
}

enum { CALL_ENTRY = 23 };

struct stub tracee_call_stub(void)
{
    /* clang-format off */
    return (struct stub){{0x89, 0x2b,             /* mov %ebp, (%rbx) */
                          0x4d, 0x87, 0x2c, 0x24, /* xchg %r13, (%r12) */
                          MOV_RAX_TO_RDI, MOV_TO_EAX(SYS_getpid), SYSCALL,
                          MOV_TO_EAX(SYS_rt_sigreturn), SYSCALL,
                          0x4d, 0x89, 0x34, 0x24, /* CALL_ENTRY: mov %r14, (%r12) */
                          0x41, 0xff, 0xe7},      /* jmp *%r15 */
                         .landing = 16};
    /* clang-format on */
}

bool tracee_get_vectors(pid_t thread, struct vector_state *state)
{
    state->size = remote_get_set(thread, NT_X86_XSTATE, state->bytes, sizeof state->bytes);
    return state->size && state->size < sizeof state->bytes;
}

bool tracee_set_vectors(pid_t thread, struct vector_state *state)
{
    return remote_put_set(thread, NT_X86_XSTATE, state->bytes, state->size);
}

bool tracee_reset_vectors(pid_t thread, const struct vector_state *state)
{
    struct user_fpregs_struct legacy;
    memcpy(&legacy, state->bytes, sizeof legacy);
    legacy.cwd = 0x37f;
    legacy.swd = legacy.ftw = 0;
    legacy.mxcsr = 0x1f80;
    return ptrace(PTRACE_SETFPREGS, thread, NULL, &legacy) == 0;
}

/* The kernel takes no more than the thread may use, which can be less than ptrace shows. So this
 * covers only the parts that are in use. Returns the size. */
static size_t mark_for_frame(struct vector_state *state)
{
    enum { MARKS_AT = 464, IN_USE_AT = 512, LEAST_SIZE = 576, XSAVE_LEAF = 0xd };
    struct _fpx_sw_bytes marks = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = LEAST_SIZE};
    memcpy(&marks.xstate_bv, state->bytes + IN_USE_AT, sizeof marks.xstate_bv);
    for (unsigned part = 2; part < 63; part++) {
        unsigned size = 0, offset = 0, unused;
        if (marks.xstate_bv >> part & 1)
            __cpuid_count(XSAVE_LEAF, part, size, offset, unused, unused);
        marks.xstate_size = offset + size > marks.xstate_size ? offset + size : marks.xstate_size;
    }
    marks.xstate_bv |= 3; /* the x87 and SSE modes count even if the registers are unused */
    marks.extended_size = marks.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    memcpy(state->bytes + MARKS_AT, &marks, sizeof marks);
    memcpy(state->bytes + marks.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return marks.extended_size;
}

uintptr_t tracee_push_frame(pid_t thread, uintptr_t top, uintptr_t stub,
                            const tracee_registers *registers, const struct vector_state *vectors,
                            uint64_t mask)
{
    enum { HAS_XSTATE_AND_SS = 7 };
    struct vector_state marked = *vectors;
    size_t size = mark_for_frame(&marked);
    uintptr_t vectors_at = (top - size) & -(uintptr_t)64;
    tracee_registers r = tracee_resumable(thread, registers);
    const unsigned long long saved[NGREG] = {r.r8,
                                             r.r9,
                                             r.r10,
                                             r.r11,
                                             r.r12,
                                             r.r13,
                                             r.r14,
                                             r.r15,
                                             r.rdi,
                                             r.rsi,
                                             r.rbp,
                                             r.rbx,
                                             r.rdx,
                                             r.rax,
                                             r.rcx,
                                             r.rsp,
                                             r.rip,
                                             r.eflags,
                                             r.cs | r.ss << 48};
    /* The kernel passes over an alternate stack with these flags, and so keeps the thread's. */
    struct {
        uintptr_t return_address;
        ucontext_t context;
    } frame = {stub,
               {.uc_flags = HAS_XSTATE_AND_SS,
                .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
                .uc_mcontext.fpregs = (fpregset_t)vectors_at}};
    memcpy(frame.context.uc_mcontext.gregs, saved, sizeof saved);
    memcpy(&frame.context.uc_sigmask, &mask, sizeof mask);
    uintptr_t frame_at = ((vectors_at - sizeof frame) & -(uintptr_t)16) - sizeof(uintptr_t);
    return remote_write(thread, vectors_at, marked.bytes, size) &&
                   remote_write(thread, frame_at, &frame, sizeof frame)
               ? frame_at
               : 0;
}

void tracee_begin_call(tracee_registers *registers, const struct call *call)
{
    registers->rip = call->stub + CALL_ENTRY;
    registers->rsp = call->frame;
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rbx = call->errno_address;
    registers->rbp = (unsigned)call->errno_value;
    registers->r12 = call->word_address;
    registers->r13 = call->word_value;
    registers->r14 = call->own_word_value;
    registers->r15 = call->function;
    registers->rax = 0;
    registers->orig_rax = -1ULL;
    registers->eflags &= ~(unsigned long long)DIRECTION_FLAG;
}

uintptr_t tracee_end_call(const tracee_registers *registers, uintptr_t *word)
{
    *word = registers->r13;
    return registers->rdi;
}

/* It changes only registers that a call may change. */
struct stub tracee_detour_stub(uintptr_t pc)
{
    enum { ADDRESS_AT = 15 };
    /* clang-format off */
    struct stub stub = {{MOV_RAX_TO_RDI, MOV_TO_EAX(SYS_getpid), SYSCALL,
                         0x48, 0x89, 0xf8,                   /* mov %rdi, %rax */
                         0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, /* movabs $pc, %r11 */
                         0x41, 0xff, 0xe3},                  /* jmp *%r11 */
                        .landing = 10};
    /* clang-format on */
    memcpy(stub.code + ADDRESS_AT, &pc, sizeof pc);
    return stub;
}

uintptr_t tracee_return_slot(uintptr_t frame_pointer, uintptr_t callers_sp)
{
    (void)frame_pointer;
    return callers_sp - sizeof(uintptr_t);
}

void tracee_end_detour(tracee_registers *registers, uintptr_t pc)
{
    registers->rax = registers->rdi;
    registers->rip = pc;
    registers->orig_rax = -1ULL;
}

/* What the stub pops. Meanwhile rbx holds what is done, and rbp the program's stack pointer. */
struct remainder_frame {
    uintptr_t rbx, rbp, rdi, rsi, rdx, r10, r8, r9, rip, rsp;
};

struct stub tracee_remainder_stub(void)
{
    /* clang-format off */
    return (struct stub){{SYSCALL,
                          0x48, 0x85, 0xc0,       /* test %rax, %rax */
                          0x79, 0x02, 0x31, 0xc0, /* jns 1f; xor %eax, %eax */
                          0x48, 0x01, 0xd8,       /* 1: add %rbx, %rax */
                          0x5b, 0x5d, 0x5f, 0x5e, /* pop %rbx; pop %rbp; pop %rdi; pop %rsi */
                          0x5a, 0x41, 0x5a,       /* pop %rdx; pop %r10 */
                          0x41, 0x58, 0x41, 0x59, /* pop %r8; pop %r9 */
                          0x59, 0x5c, 0xff, 0xe1}, /* pop %rcx; pop %rsp; jmp *%rcx */
                         .landing = 0};
    /* clang-format on */
}

static bool is_in_remainder(pid_t thread, const tracee_registers *registers)
{
    struct stub stub = tracee_remainder_stub();
    uint8_t found[sizeof stub.code];
    return remote_read(thread, registers->rip - SYSCALL_SIZE, found, sizeof found) &&
           memcmp(found, stub.code, sizeof found) == 0;
}

uintptr_t tracee_programs_sp(pid_t thread, const tracee_registers *registers)
{
    return is_in_remainder(thread, registers) ? registers->rbp : registers->rsp;
}

bool tracee_begin_remainder(pid_t thread, tracee_registers *r, uintptr_t top, uintptr_t stub,
                            const struct system_call *rest)
{
    if (!is_in_remainder(thread, r)) {
        struct remainder_frame frame = {r->rbx, r->rbp, r->rdi, r->rsi, r->rdx,
                                        r->r10, r->r8,  r->r9,  r->rip, r->rsp};
        r->rbx = 0;
        r->rbp = r->rsp;
        r->rsp = top - sizeof frame;
        if (!remote_write(thread, r->rsp, &frame, sizeof frame))
            return false;
    }
    r->rbx += r->rax;
    /* As if it had been interrupted, so that a signal's handler still ends the call. */
    r->rip = stub + SYSCALL_SIZE;
    tracee_set_system_call(r, rest);
    r->rax = (unsigned long long)RESTART_UNLESS_HANDLED;
    return true;
}
