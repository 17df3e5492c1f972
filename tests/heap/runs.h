/* Runs the programs of this folder under the library. */
#pragma once

#include "tests/profiles/profiles.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

#define PRELOAD_AND(others) ("LD_PRELOAD=" SMOLDER_LIBRARY others)
#define PRELOAD PRELOAD_AND("")
#define TO_FILES "SMOLDER_OUTPUT=profiles"
#define EVERY_BLOCK "SMOLDER_SAMPLE_BYTES=1"
#define SHAPES (TEST_PROGRAM("heap_shapes"))

static inline const char *output_of(const struct child *child)
{
    return scratch_text("%s/profiles", child->folder);
}

/* It must succeed, and smolder must have nothing to say. */
static inline struct child run_quietly(const char *const *argv, const char *const *settings)
{
    struct child child = child_run(argv, settings);
    require(child.status == 0 && !child.err[0], "%s ended with %d:\n%s", argv[0], child.status,
            child.err);
    return child;
}

static inline struct profiles *heap_of(const char *const *argv, const char *const *settings)
{
    struct child child = run_quietly(argv, settings);
    return profiles_load(output_of(&child), "memory");
}
