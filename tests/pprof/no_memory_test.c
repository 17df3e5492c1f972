/* Runs each operation again and again, with its first allocation failing, then its second... */
#include "pprof/fold.h"
#include "tests/pprof/examples.h"
#include "tests/support/test.h"

static long until_failure = -1;

/* The linker sends the library's calls here. */
#define FAILING(name, parameters, arguments)                          \
    void *__real_##name parameters;                                   \
    void *__wrap_##name parameters;                                   \
    void *__wrap_##name parameters                                    \
    {                                                                 \
        return until_failure-- == 0 ? NULL : __real_##name arguments; \
    }

FAILING(malloc, (size_t size), (size))
FAILING(calloc, (size_t count, size_t size), (count, size))
FAILING(realloc, (void *old, size_t size), (old, size))

/* NULL if any step reports a failure. */
static struct profile *build_fold_and_decode(const struct fold_limits *limits)
{
    struct profile *profile = example_random(1, 60), *result = NULL;
    struct profile_bytes bytes = {0};
    size_t folded;
    const char *cause = NULL;
    if (profile && profile_encode_within(profile, 3, limits, &bytes, &folded))
        result = profile_decode(bytes.data, bytes.size, SIZE_MAX, &cause);
    if (cause)
        assert_string_equal(cause, "does not fit in memory");
    free(bytes.data);
    profile_destroy(profile);
    return result;
}

static void a_failed_allocation_gives_a_failure_or_the_right_answer(void **state)
{
    (void)state;
    static const struct fold_limits limits[] = {{99, 99999, 99}, {52, 99999, 99}, {20, 1500, 6}};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        struct profile *result = build_fold_and_decode(&limits[i]);
        require(result, "it fails with memory to spare");
        const char *expected = example_text(result, true);
        profile_destroy(result);
        long nth = 0;
        for (bool reached = true; reached; nth++) {
            until_failure = nth;
            result = build_fold_and_decode(&limits[i]);
            reached = until_failure < 0;
            until_failure = -1;
            if (result)
                assert_string_equal(example_text(result, true), expected);
            profile_destroy(result);
        }
        assert_true(nth > 50);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_gives_a_failure_or_the_right_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
