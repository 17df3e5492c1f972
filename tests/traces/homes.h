/* Runs a program with its agent in each of the homes. Failures fail the test. */
#pragma once

#include "tests/sidecar/rig.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

#define ALLOCATING TEST_PROGRAM("traces_allocating")
#define PROBING TEST_PROGRAM("traces_probing")

/* Where the agent runs, and who is given the setting that names the destination. */
enum home {
    INSIDE,
    LAUNCHER,
    SIDECAR,     /* the program */
    SIDECAR_OWN, /* the sidecar */
    HOMES,
};

struct destination {
    const char *variable, *flag, *value;
};

struct stay {
    enum home home;
    struct rig rig; /* `output` is in use in every home but the program's own */
    struct child program;
    const char *log; /* the agent's; set by stay_end */
};

/* `destination.value` and `settings` may be NULL. */
struct stay stay_begin(enum home home, struct destination destination, const char *const *argv,
                       const char *const *settings);
/* Waits for the program, which must end with `status`, and for its agent. */
void stay_end(struct stay *stay, int status);
/* Waits for the program to print `word`, and returns the number after it. */
long stay_number(const struct stay *stay, const char *word);
/* A file in the program's working folder. */
const char *stay_file(const struct stay *stay, const char *name);

/* The name that a second process gives its trace: NAME.PID.ext. */
static inline const char *numbered(const char *path, long pid)
{
    const char *extension = strrchr(path, '.');
    return scratch_text("%.*s.%ld%s", (int)(extension - path), path, pid, extension);
}
