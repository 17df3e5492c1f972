/* Runs a scenario of programs/ bare, and then with the agent inside and under a sidecar, each at
 * default settings and with every allocation sampled. All five runs must print the same and end
 * alike, and the server must have got the block that every scenario allocates first. */
#pragma once

#include "tests/standin/standin.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

#define MIB (INT64_C(1) << 20)

/* Settings for unrelated processes, whose agents might by chance pick the same time stamp. */
#define APART STRINGS("SMOLDER_AUTO_LABELS=pid")

/* One profiled run. */
struct run {
    struct standin *server;
    bool inside, exact;
    struct child program, sidecar;
};

struct hazard {
    const char *scenario;
    const char *program;         /* NULL: provoke */
    const char *const *settings; /* for the program and the sidecar */
    const char *before, *after;  /* libraries to preload around ours */
    int status;                  /* the exit status to expect */
    bool https;
    bool busy;       /* short intervals, so that the agent works while the program does */
    bool timed;      /* wall and mutex profiles too, and a fast CPU timer */
    bool not_loaded; /* the scenario opens the library itself */
    bool may_warn;   /* lines of smolder's are expected on standard error */
    bool no_mark;    /* the first block may be missed; `check` must show that profiling was on */
    /* Each may be NULL. They run before the program starts, while it runs, and once the agent is
     * done. A bare run's standard input is closed at once. */
    void (*prepare)(struct run *run), (*during)(struct run *run), (*check)(struct run *run);
};

#define compare(...) compare_runs(&(struct hazard){.scenario = __VA_ARGS__})
void compare_runs(const struct hazard *hazard);

/* What the server got for stacks through `function`, which may be NULL. */
int64_t run_total(const struct run *run, const char *type, const char *function);
const char *run_stacks(const struct run *run, const char *function);
/* Allocated bytes must be exact where every allocation is sampled, else within six sigma. */
void run_expect_bytes(const struct run *run, const char *function, int64_t bytes);
/* The in-use bytes of the latest snapshot. */
int64_t run_in_use(const struct run *run, const char *function);
/* The standard error of whichever process has the agent. */
const char *run_log(const struct run *run);

/* A cmocka test that needs no state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)
/* The first argument, if any, is a pattern for the tests to run. */
#define RUN_TESTS(...)                                    \
    int main(int argc, char **argv)                       \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        if (argc > 1)                                     \
            cmocka_set_test_filter(argv[1]);              \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }
