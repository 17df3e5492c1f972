/* A real sidecar, and programs for it. Failures fail the test; waits give up after a minute. */
#pragma once

#include "tests/profiles/profiles.h"
#include "tests/sidecar/service.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

struct rig {
    const char *socket, *output;
    struct child sidecar;
};

/* Chooses the paths, and starts nothing. */
struct rig rig_plan(void);
/* Returns once it listens. It logs at the debug level. `flags` may be NULL. */
void rig_start(struct rig *rig, const char *const *flags);
/* Sends SIGTERM, and expects a clean end. */
void rig_stop(struct rig *rig);

/* Starts SERVICE, recording every allocation, and waits until it is ready. `setting` may be NULL.
 */
struct child rig_service(const struct rig *rig, const char *life, const char *setting);
void rig_await_connection(const struct rig *rig, pid_t pid);

/* Waits until a process that need not be our child has ended. */
void rig_await_end(pid_t pid);
/* Counts one round of a wait, and naps. */
void rig_nap(int *rounds, const char *awaited);
/* A loopback port that was free a moment ago. */
int rig_free_port(void);
/* A socket connected to that loopback port, or -1. */
int rig_connect(int port);
/* The whole answer, or "" if nothing listens. */
const char *rig_request(int port, const char *method_and_path);
