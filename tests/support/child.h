/* Runs real processes for tests. Failures fail the test. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define SMOLDER_COMMAND BUILD_DIR "/bin/smolder"
#define SMOLDER_LIBRARY BUILD_DIR "/lib/libsmolder.so"
#define TEST_PROGRAM(name) BUILD_DIR "/tests/bin/" name
#define TEST_LIBRARY(name) BUILD_DIR "/tests/lib/lib" name ".so"

struct child {
    pid_t pid;
    int input;          /* the writing end of its standard input */
    const char *folder; /* its working folder, new and empty */
    const char *out_path, *err_path;
    /* Set by child_wait: */
    int status; /* the exit status, or 128 plus the signal */
    bool signalled;
    const char *out, *err;
    double cpu_seconds; /* user and system, reaped descendants included */
};

/* Starts `argv` in its own process group. Its environment is ours without smolder's, Pyroscope's
 * and the proxy variables, plus `settings` ("NAME=value"; may be NULL). It dies with the test. */
struct child child_start(const char *const *argv, const char *const *settings);
/* Closes its input and waits. One that takes two minutes is killed and fails the test. */
void child_wait(struct child *child);
struct child child_run(const char *const *argv, const char *const *settings);

/* Waits until `path` exists and holds `text`, for a minute at most. Returns the whole file. */
const char *child_await_text(const char *path, const char *text);
/* Writes a line to its standard input. */
void child_nudge(const struct child *child);
