/* What the launcher's tests share. */
#pragma once

#include <stdio.h>

#include "tests/sidecar/rig.h"

static const char smolder[] = SMOLDER_COMMAND;
static const char subject[] = TEST_PROGRAM("launcher_subject");

#define RUN(...) STRINGS(smolder, "run", __VA_ARGS__)

/* How the subject says that it got a signal. */
static inline const char *got(int signal)
{
    return scratch_text("got %d with 0;", signal);
}

/* 0 if the process has no child of that name. */
static inline pid_t find_child(pid_t parent, const char *name)
{
    struct child found =
        child_run(STRINGS("sh", "-c", "grep -ls \"^[0-9]* ($0) . $1 \" /proc/[0-9]*/stat", name,
                          scratch_text("%d", parent)),
                  NULL);
    return found.out[0] ? (pid_t)strtol(found.out + strlen("/proc/"), NULL, 10) : 0;
}

static inline pid_t await_agent(pid_t launcher)
{
    for (int rounds = 0;; rig_nap(&rounds, "the agent's process")) {
        pid_t agent = find_child(launcher, "smolder-agent");
        if (agent)
            return agent;
    }
}

/* `state` is a letter, as ps shows it. */
static inline void await_state(pid_t pid, char state)
{
    for (int rounds = 0;; rig_nap(&rounds, scratch_text("state %c", state))) {
        char line[512] = "";
        FILE *file = fopen(scratch_text("/proc/%d/stat", pid), "re");
        require(file && fgets(line, sizeof line, file), "process %d has ended", pid);
        fclose(file);
        if (strstr(line, scratch_text(") %c ", state)))
            return;
    }
}
