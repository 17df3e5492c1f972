/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The exit status that CTest reports as "skipped". */
enum { TEST_SKIPPED = 77 };

/* Fails the test with a message. Unlike cmocka's assertions, analysers see that it ends there. */
#define require(condition, ...)    \
    do {                           \
        if (!(condition)) {        \
            fail_msg(__VA_ARGS__); \
            abort();               \
        }                          \
    } while (0)

#define assert_contains(text, part) \
    require(strstr(text, part), "\"%s\" is missing from:\n%s", part, text)
#define assert_lacks(text, part) require(!strstr(text, part), "\"%s\" is in:\n%s", part, text)

/* A NULL-terminated list of strings. */
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* splitmix64: seeded, so that a failure repeats. */
static inline uint64_t test_random(uint64_t *state)
{
    uint64_t z = (*state += 0x9e3779b97f4a7c15u);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}
