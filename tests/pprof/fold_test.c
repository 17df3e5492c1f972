#include "pprof/fold.h"

#include "tests/pprof/examples.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

enum { BOTH_COLUMNS = 3, PLENTY = 1 << 30 };

static size_t folded;

static struct profile *fold(const struct profile *profile, uint32_t columns,
                            struct fold_limits limits)
{
    struct profile_bytes bytes;
    require(profile_encode_within(profile, columns, &limits, &bytes, &folded), "cannot encode");
    assert_true(bytes.unpacked_size <= limits.unpacked_size);
    return bytes.data ? example_decode(bytes) : NULL;
}

static const char *fold_to_text(const struct profile *profile, size_t samples, size_t frames)
{
    struct profile *result =
        fold(profile, BOTH_COLUMNS, (struct fold_limits){samples, PLENTY, frames});
    const char *text = example_text(result, false);
    profile_destroy(result);
    return text;
}

static void chosen_columns_go_out_without_their_zero_samples(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    profile->default_type = profile->types[0].type;
    example_add(profile, "main;churn", "", 9, 0);
    struct fold_limits limits = {1, PLENTY, PLENTY};
    assert_null(fold(profile, 2, limits));
    example_add(profile, "main;leak", "", -1, 4);
    struct profile *result = fold(profile, 2, limits);
    require(result, "no sample is left");
    assert_string_equal(example_text(result, false), "main;leak 4\n");
    assert_int_equal(profile_find_type(result, "inuse_space"), 0);
    assert_int_equal(result->default_type, 0);
    assert_int_equal(folded, 0);
    profile_destroy(result);
    profile_destroy(profile);
}

static void samples_that_a_server_would_drop_are_mended(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    example_add(profile, "", "", 5, 0);
    example_add(profile, "main", "", 7, -1);
    example_add(profile, "gone", "", -3, 0);
    example_add(profile, "a;b;c", "", 1, 1);
    example_add(profile, "a;b;c;d", "", 2, 2);
    assert_string_equal(fold_to_text(profile, 10, 3), "[truncated];c;d 2 2\n"
                                                      "[unknown] 5 0\n"
                                                      "a;b;c 1 1\n"
                                                      "main 7 0\n");
    profile_destroy(profile);
}

static void small_spans_go_before_any_stack_folds(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    example_add(profile, "main;tiny", "", 1, 0);
    example_add(profile, "main;serve", "span_id=1,trace_id=1,user=ann", 20, 0);
    example_add(profile, "main;serve", "span_id=2,user=ann", 900, 0);
    example_add(profile, "main;serve", "span_id=3,user=ann", 30, 0);
    assert_string_equal(fold_to_text(profile, 3, PLENTY), "main;serve span_id=2 user=ann 900 0\n"
                                                          "main;serve user=ann 50 0\n"
                                                          "main;tiny 1 0\n");
    assert_int_equal(folded, 2);
    profile_destroy(profile);
}

static void a_caller_of_many_small_stacks_and_a_small_leak_keep_their_place(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    for (int i = 0; i < 1000; i++)
        example_add(profile, scratch_text("main;parse;rule%d", i), "", 10, 0);
    for (int i = 0; i < 10; i++)
        example_add(profile, scratch_text("main;job%d", i), "", 100, 0);
    example_add(profile, "main;big", "", 5000, 0);
    example_add(profile, "main;leak", "", 1, 1);
    assert_string_equal(fold_to_text(profile, 4, PLENTY), "main;[folded] 1000 0\n"
                                                          "main;big 5000 0\n"
                                                          "main;leak 1 1\n"
                                                          "main;parse;[folded] 10000 0\n");
    assert_int_equal(folded, 1010);
    profile_destroy(profile);
}

static void labels_go_last_and_the_smallest_first(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    example_add(profile, "main;a", "user=ann", 500, 0);
    example_add(profile, "main;b", "user=ann", 400, 0);
    example_add(profile, "main;a", "user=bob", 2, 0);
    example_add(profile, "main;a", "user=cy", 1, 0);
    assert_string_equal(fold_to_text(profile, 3, PLENTY), "main;[folded] user=ann 900 0\n"
                                                          "main;a user=bob 2 0\n"
                                                          "main;a user=cy 1 0\n");
    assert_string_equal(fold_to_text(profile, 2, PLENTY), "[folded] 3 0\n"
                                                          "main;[folded] user=ann 900 0\n");
    assert_string_equal(fold_to_text(profile, 1, PLENTY), "[folded] 903 0\n");
    profile_destroy(profile);
}

static void an_impossible_size_still_gives_the_totals(void **state)
{
    (void)state;
    struct profile *profile = example_empty();
    example_add(profile, "main", "user=ann", 5, 3);
    struct profile_bytes bytes;
    assert_true(profile_encode_within(profile, BOTH_COLUMNS, &(struct fold_limits){9, 0, 9}, &bytes,
                                      &folded));
    profile_destroy(profile);
    profile = example_decode(bytes);
    assert_string_equal(example_text(profile, false), "[folded] 5 3\n");
    profile_destroy(profile);
}

static void assert_within(const struct profile *profile, struct fold_limits limits)
{
    assert_in_range(profile->samples.count, 1, limits.samples);
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct profile_sample sample = profile_sample(profile, i);
        size_t frames = 0;
        for (size_t k = 0; k < sample.depth; k++)
            frames += profile_location(profile, sample.locations[k]).line_count;
        assert_in_range(frames, 1, limits.frames);
    }
}

static void any_limits_are_met_and_totals_stay_exact(void **state)
{
    (void)state;
    size_t times_folded = 0;
    for (uint64_t round = 0, seed = 1; round < 150; round++) {
        struct profile *profile = example_random(round, 10 + round * 4);
        struct fold_limits limits = {1 + test_random(&seed) % 400, PLENTY, PLENTY};
        if (round % 2)
            limits.unpacked_size = 300 + test_random(&seed) % 30000;
        if (round % 3 == 0)
            limits.frames = 1 + test_random(&seed) % 20;
        struct profile *result = fold(profile, BOTH_COLUMNS, limits);
        require(result, "no sample is left");
        assert_within(result, limits);
        assert_int_equal(profile_total(result, 0), profile_total(profile, 0));
        assert_int_equal(profile_total(result, 1), profile_total(profile, 1));
        assert_int_equal(result->time_ns, profile->time_ns);
        assert_string_equal(profile_comment(result, "samples"),
                            profile_comment(profile, "samples"));
        times_folded += folded > 0;
        profile_destroy(result);
        profile_destroy(profile);
    }
    assert_in_range(times_folded, 50, 149);
}

static void a_large_profile_uses_most_of_its_limits(void **state)
{
    (void)state;
    struct profile *profile = example_random(1, 50000);
    struct profile *result = fold(profile, BOTH_COLUMNS, (struct fold_limits){16000, PLENTY, 1000});
    require(result, "no sample is left");
    assert_int_equal(result->samples.count, 16000);
    assert_int_equal(profile_total(result, 1), profile_total(profile, 1));
    profile_destroy(result);

    struct profile_bytes bytes;
    assert_true(profile_encode_within(
        profile, BOTH_COLUMNS, &(struct fold_limits){PLENTY, 200000, 1000}, &bytes, &folded));
    assert_in_range(bytes.unpacked_size, 150000, 200000);
    free(bytes.data);
    profile_destroy(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chosen_columns_go_out_without_their_zero_samples),
        cmocka_unit_test(samples_that_a_server_would_drop_are_mended),
        cmocka_unit_test(small_spans_go_before_any_stack_folds),
        cmocka_unit_test(a_caller_of_many_small_stacks_and_a_small_leak_keep_their_place),
        cmocka_unit_test(labels_go_last_and_the_smallest_first),
        cmocka_unit_test(an_impossible_size_still_gives_the_totals),
        cmocka_unit_test(any_limits_are_met_and_totals_stay_exact),
        cmocka_unit_test(a_large_profile_uses_most_of_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
