/* See processor.h. What each name means is said in processor_x86_64.h. */
#pragma once

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The hint is "bti c", in a form that every assembler knows. */
#define PROCESSOR_FUNCTION(name, body)                                                    \
    __asm__(".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n"       \
            ".type " #name ",@function\n" #name ":\n.cfi_startproc\nhint #34\n" body "\n" \
            ".cfi_endproc\n.size " #name ",.-" #name "\n.popsection")

#define PROCESSOR_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define PROCESSOR_ALIGNS_STACK

enum {
    PROCESSOR_LARGEST_PAGE = 64 << 10,
    PROCESSOR_SIGNAL_FRAME = 5120, /* with vectors of up to 512 bits */
    PROCESSOR_LIBC_SETS_RESTORER = false,
    PROCESSOR_KEEPS_LOADS_IN_ORDER = false,
};

static inline size_t processor_page_size(void)
{
    return (size_t)getpagesize();
}

static inline long processor_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline uint64_t processor_ask_valgrind(uint64_t question, uint64_t a, uint64_t b)
{
    volatile uint64_t request[6] = {question, a, b};
    register uint64_t answer __asm__("x3") = 0;
    register volatile uint64_t *asked __asm__("x4") = request;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61\n"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(asked)
                     : "cc", "memory");
    return answer;
}

static inline bool processor_relocation_is_address(uint32_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

static inline bool processor_count_down(uint64_t *counter, uint64_t amount)
{
    uint64_t before = *counter;
    *counter = before - amount;
    return before <= amount;
}

/* A signal between the load and the store makes the store fail. */
static inline bool processor_exchange_on_thread(void *place, uintptr_t expected, uintptr_t desired)
{
    uintptr_t found;
    uint32_t failed;
    __asm__ volatile("1: ldxr %0, %2\ncmp %0, %3\nb.ne 2f\nstxr %w1, %4, %2\ncbnz %w1, 1b\n2:"
                     : "=&r"(found), "=&r"(failed), "+Q"(*(uintptr_t *)place)
                     : "r"(expected), "r"(desired)
                     : "cc", "memory");
    return found == expected;
}

/* The traps and modes in FPCR. The flags in FPSR lie in the other bits, so one word holds both. */
enum { PROCESSOR_FLOAT_MODES = 0x07ffff00 };

static inline void processor_set_float_modes(uint64_t modes)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    modes |= control & ~(uint64_t)PROCESSOR_FLOAT_MODES;
    __asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory");
}

static inline uint32_t processor_float_enter(void)
{
    uint64_t control, flags;
    __asm__ volatile("mrs %0, fpcr\nmrs %1, fpsr" : "=r"(control), "=r"(flags) : : "memory");
    if (control & PROCESSOR_FLOAT_MODES)
        processor_set_float_modes(0);
    return (uint32_t)((control & PROCESSOR_FLOAT_MODES) | flags);
}

static inline void processor_float_leave(uint32_t saved)
{
    uint64_t flags = saved & ~(uint32_t)PROCESSOR_FLOAT_MODES;
    __asm__ volatile("msr fpsr, %0" : : "r"(flags) : "memory");
    if (saved & PROCESSOR_FLOAT_MODES)
        processor_set_float_modes(saved & PROCESSOR_FLOAT_MODES);
}

/* Whatever saves the link register saves the frame pointer beside it, so it is enough that the
 * call before this is no tail call. */
#define processor_save_frame_pointer() __asm__ volatile("")

/* The kernel does not tell a blocked thread's link register either. So during this call, the word
 * at the stack pointer holds `processor_framed_return`, which is what that register holds. */
long processor_framed_call(long a, long b, long c, long d, long e, long f, long g, void *function);
extern __attribute__((visibility("hidden"))) const char processor_framed_return[];

static inline long processor_call_blocking(void *function, long a, long b, long c, long d, long e,
                                           long f)
{
    return processor_framed_call(a, b, c, d, e, f, 0, function);
}

static inline uintptr_t processor_context_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

static inline uintptr_t processor_context_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

static inline long processor_system_call_number(const ucontext_t *context)
{
    return (long)context->uc_mcontext.regs[8];
}

static inline long processor_system_call_result(const ucontext_t *context)
{
    return (long)context->uc_mcontext.regs[0];
}

/* The result has taken the place of the first argument. This reads code, so ask it last. */
static inline bool processor_just_left_system_call(const ucontext_t *context,
                                                   uintptr_t arguments[6])
{
    for (size_t i = 0; i < 6; i++)
        arguments[i] = context->uc_mcontext.regs[i];
    uintptr_t pc = processor_context_pc(context);
    return pc % 4096 && pc % 4 == 0 && ((const uint32_t *)pc)[-1] == 0xd4000001; /* svc #0 */
}

static inline bool processor_just_set_mask(const ucontext_t *context)
{
    uintptr_t arguments[6];
    return processor_system_call_number(context) == SYS_rt_sigprocmask &&
           processor_system_call_result(context) == 0 &&
           processor_just_left_system_call(context, arguments) && arguments[1] &&
           arguments[4] != PROCESSOR_OWN_MASK;
}

#define processor_is_signal_frame(context) \
    ((char *)(context) == (char *)__builtin_dwarf_cfa() + sizeof(siginfo_t))
