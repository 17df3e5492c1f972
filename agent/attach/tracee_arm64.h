/* See tracee.h. What each name means is said in tracee_x86_64.h. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#define TRACEE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define TRACEE_THREAD_OFFSET_RELOCATION R_AARCH64_TLS_TPREL
#define TRACEE_LIBUNWIND "libunwind-aarch64.so.8"

#define TRACEE_WAITS SYS_ppoll
#define TRACEE_START_CALLS SYS_faccessat, SYS_membarrier

/* A thread in a system call. */
struct arm64_sighting {
    pid_t thread; /* 0 if none was seen */
    uint64_t sleeps;
    uintptr_t line[9]; /* as in /proc: the number, the arguments, sp and pc */
};

/* The registers as x86-64 would show them. In a system call, pc is past the instruction and x0 has
 * the result, even if the kernel has already set them up to make the call again. */
typedef struct {
    struct user_regs_struct user;
    long number; /* of that call, or -1 */
    uintptr_t first_argument, thread_pointer;

    /* Of the stop, whatever registers are set at it. */
    struct tracee_stop {
        bool is_at_system_call, is_entering;
        bool is_rewound; /* by us, to go on with a call that the kernel had ended */
        bool has_lost_call;
        struct arm64_sighting before; /* of the first stop */
    } stop;
} tracee_registers;

enum {
    TRACEE_RED_ZONE = 0,
    TRACEE_VECTOR_BYTES = 4096,
    TRACEE_CODE_PAGE = 4096,
    TRACEE_STUB_BYTES = 64,
    TRACEE_FRAME_POINTER = 29,
    TRACEE_SIGNS_RETURNS = true,
    TRACEE_RESTARTS_BEFORE_STOP = true,
    TRACEE_HIDES_FIRST_ARGUMENT = true,
    TRACEE_REMAINDER_NEEDS_WRAPPER = true,
};

enum { ARM64_INSTRUCTION = 4, ARM64_NUMBER = 8, ARM64_LINK = 30 };
/* The remainder's stub keeps its call's first argument there too. */
enum { ARM64_REMAINDERS_FIRST = 21 };
#define ARM64_SVC 0xd4000001
#define ARM64_MOV_TO_X8(number) (0xd2800008 | (number) << 5)
