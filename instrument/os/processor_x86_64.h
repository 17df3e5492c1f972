/* See processor.h. */
#pragma once

#define PROCESSOR_FUNCTION(name, body)                                                   \
    __asm__(".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n"      \
            ".type " #name ",@function\n" #name ":\n.cfi_startproc\nendbr64\n" body "\n" \
            ".cfi_endproc\n.size " #name ",.-" #name "\n.popsection")

#define PROCESSOR_AUDIT_ARCH AUDIT_ARCH_X86_64

/* QEMU 7, when it runs a program without a kernel, misaligns the stack of a signal's handler. */
#define PROCESSOR_ALIGNS_STACK __attribute__((force_align_arg_pointer))

enum {
    PROCESSOR_LARGEST_PAGE = 4096,
    PROCESSOR_SIGNAL_FRAME = 3072,       /* what the kernel puts on a handler's stack, roughly */
    PROCESSOR_LIBC_SETS_RESTORER = true, /* in every action that it installs */
    PROCESSOR_KEEPS_LOADS_IN_ORDER = true,
};

static inline size_t processor_page_size(void)
{
    return PROCESSOR_LARGEST_PAGE;
}

/* Returns -errno on failure. Unlike libc's wrappers it leaves errno alone, is no cancellation
 * point and cannot be interposed. */
static inline long processor_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* A client request of Valgrind's. On a real processor these instructions change nothing. */
static inline uint64_t processor_ask_valgrind(uint64_t question, uint64_t a, uint64_t b)
{
    volatile uint64_t request[6] = {question, a, b};
    uint64_t answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi\n"
                     "xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(request)
                     : "cc", "memory");
    return answer;
}

/* Whether a relocation of this type fills a word with a symbol's address. */
static inline bool processor_relocation_is_address(uint32_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

/* Subtracts, and tells whether that used up the counter. Compilers need three instructions. */
static inline bool processor_count_down(uint64_t *counter, uint64_t amount)
{
    bool used_up;
    __asm__("subq %2, %0" : "+m"(*counter), "=@ccbe"(used_up) : "r"(amount));
    return used_up;
}

/* Replaces the pointer at `place` if it is `expected`. Atomic only towards the calling thread's
 * signal handlers, which saves the cost of a locked instruction. */
static inline bool processor_exchange_on_thread(void *place, uintptr_t expected, uintptr_t desired)
{
    bool exchanged;
    __asm__ volatile("cmpxchgq %3, %0"
                     : "+m"(*(uintptr_t *)place), "+a"(expected), "=@ccz"(exchanged)
                     : "r"(desired)
                     : "memory");
    return exchanged;
}

/* Our arithmetic must neither trap under the program's floating-point mode nor raise its flags. */
static inline uint32_t processor_float_enter(void)
{
    uint32_t saved, standard = 0x1fa0;
    __asm__ volatile("stmxcsr %0" : "=m"(saved));
    if ((saved & ~0x1fu) != standard)
        __asm__ volatile("ldmxcsr %0" : : "m"(standard) : "memory");
    return saved;
}

static inline void processor_float_leave(uint32_t saved)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(saved) : "memory");
}

/* Makes the calling function save its caller's frame pointer, where a stack walk finds it.
 * That function must be built without a frame pointer of its own. */
#define processor_save_frame_pointer() __asm__ volatile("" : : : "rbp")

/* Calls a function that may block, such that a walk from there can find the caller. */
static inline long processor_call_blocking(void *function, long a, long b, long c, long d, long e,
                                           long f)
{
    long result = ((long (*)(long, long, long, long, long, long))function)(a, b, c, d, e, f);
    processor_save_frame_pointer();
    return result;
}

/* Whether a signal arrived just as the program's rt_sigprocmask returned from unblocking or
 * setting the mask. */
static inline bool processor_just_set_mask(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    return registers[REG_RCX] == registers[REG_RIP] && registers[REG_RAX] == 0 &&
           registers[REG_R8] != PROCESSOR_OWN_MASK && registers[REG_R10] == 8 &&
           (registers[REG_RDI] == 1 || registers[REG_RDI] == 2);
}

static inline uintptr_t processor_context_pc(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
}

static inline uintptr_t processor_context_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

/* Whether a signal arrived just as a system call returned. If so, `arguments` gets that call's. */
static inline bool processor_just_left_system_call(const ucontext_t *context,
                                                   uintptr_t arguments[6])
{
    static const uint8_t places[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    const greg_t *registers = context->uc_mcontext.gregs;
    for (size_t i = 0; i < sizeof places; i++)
        arguments[i] = (uintptr_t)registers[places[i]];
    return registers[REG_RCX] == registers[REG_RIP];
}

/* That call's number, or -1 on a processor that does not keep it. */
static inline long processor_system_call_number(const ucontext_t *context)
{
    (void)context;
    return -1;
}

static inline long processor_system_call_result(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_RAX];
}

/* In a handler: whether the kernel itself called it, with this context. */
#define processor_is_signal_frame(context) ((void *)(context) == __builtin_dwarf_cfa())
