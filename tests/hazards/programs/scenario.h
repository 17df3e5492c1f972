/* Scenarios are ordinary code that knows nothing of smolder, but for the helpers below that say
 * so. `provoke NAME` runs one. What it prints must not depend on timing. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A block this large is always sampled, and stands for itself alone. */
enum { MARK_BYTES = 64 << 20 };

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Keeps its own frame, under its own name. */
#define NAMED __attribute__((noinline)) static

#define SCENARIO(name)                                               \
    NAMED void name(void);                                           \
    static const struct scenario name##_entry                        \
        __attribute__((used, section("scenarios"))) = {#name, name}; \
    NAMED void name(void)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void check_failed(const char *condition, const char *file, int line);
__attribute__((noreturn)) void skip_scenario(const char *reason);

/* Allocates and frees MARK_BYTES. main does so first, unless the name starts with "late_". */
void leave_mark(void);
/* Allocates and frees `count` blocks. */
void churn(size_t count, size_t size);
/* Computes for that much of the thread's CPU time. */
void burn(int milliseconds);
pthread_t start_thread(void *(*body)(void *), void *argument);
void join_thread(pthread_t thread);
/* The exit status, or 128 plus the signal. */
int await_child(pid_t child);
/* Prints the line and waits for one, or for the end of the input. */
void await_test(const char *line);
/* Opens tests/lib/libNAME.so. */
void *open_plugin(const char *name, int flags);
void copy_file(const char *from, const char *to);
int count_entries(const char *folder);
int64_t resident_bytes(void);

/* In a profiled run, waits until the agent has delivered what there is. */
void flush_profiles(void);
/* In a profiled run, opens libsmolder.so with dlopen; else NULL. */
void *load_profiler(void);
/* In a profiled run, starts anew with this interval (0: as it was), or stops. */
void restart_profiler(uint64_t sample_bytes);
void stop_profiler(void);

#ifdef __cplusplus
}
#endif
