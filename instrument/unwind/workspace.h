/* The slow path's lock and stack. One thread at a time learns a rule or describes a module. */
#pragma once

#include <stdbool.h>

/* Context: start-up. */
bool workspace_prepare(void);
/* Runs `job` under the lock, on our stack, with signals blocked, and keeps errno. False if the
 * lock did not come free in time. Context: anywhere. */
bool workspace_run(void (*job)(void *), void *argument);
