/* See tracee.h. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#define TRACEE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define TRACEE_THREAD_OFFSET_RELOCATION R_X86_64_TPOFF64
#define TRACEE_LIBUNWIND "libunwind-x86_64.so.8"

/* For lists: the system calls that differ by processor. */
#define TRACEE_WAITS SYS_ppoll, SYS_poll, SYS_select, SYS_epoll_wait, SYS_pause
#define TRACEE_START_CALLS SYS_access, SYS_readlink

typedef struct user_regs_struct tracee_registers;

enum {
    TRACEE_RED_ZONE = 128,
    TRACEE_VECTOR_BYTES = 16 << 10,
    TRACEE_CODE_PAGE = 4096,
    TRACEE_STUB_BYTES = 32,
    TRACEE_FRAME_POINTER = 6, /* by libunwind's number */
    TRACEE_SIGNS_RETURNS = false,
    /* The kernel has dealt with an interrupted call before the thread stops. */
    TRACEE_RESTARTS_BEFORE_STOP = false,
    /* A call that the stop has ended can be continued only if it was seen before. */
    TRACEE_HIDES_FIRST_ARGUMENT = false,
    /* A remainder changes registers that only a call's wrapper is sure to do without. */
    TRACEE_REMAINDER_NEEDS_WRAPPER = false,
};
