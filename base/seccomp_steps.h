/* Reads the instructions of a seccomp filter. Context: anywhere. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a verdict is worse than an error: a kill or a SIGSYS. */
bool seccomp_steps_kills(uint32_t verdict);
/* Runs the filter as the kernel would. One that the kernel refuses binds nobody. */
uint32_t seccomp_steps_run(const struct sock_filter *steps, size_t length,
                           const struct seccomp_data *call);
/* Whether this system call, with some arguments, may get such a verdict. `clone` is taken to start
 * a thread. */
bool seccomp_steps_may_kill(const struct sock_fprog *filter, uint32_t architecture,
                            uint32_t number);
