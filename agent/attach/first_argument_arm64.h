/* The first argument of the system call that a stopped thread has just made. Its register now holds
 * the result. */
#pragma once

#include "agent/attach/tracee.h"

/* False unless that is certain. */
bool first_argument_infer(pid_t thread, const tracee_registers *registers, uintptr_t *value);
