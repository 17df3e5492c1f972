/* The first argument of the system call that a stopped thread has just made. Its register now holds
 * the result. */
#pragma once

#include "agent/attach/tracee.h"

/* Most of libc's wrappers copy it from a register that the kernel leaves alone. */
bool first_argument_find_copy(pid_t thread, const tracee_registers *registers, uintptr_t *value);
/* Of an epoll_wait, in a process with just one such descriptor. */
bool first_argument_deduce(pid_t thread, const tracee_registers *registers, uintptr_t *value);
