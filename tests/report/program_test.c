/* Reports on a real program's profiles. */
#include <glob.h>

#include "agent/report/inputs.h"
#include "pprof/codec.h"
#include "tests/report/fixture.h"

/* The program works in rounds. Giving each 15 seconds keeps the machine's load out of the test. */
static void retime(const char *path, const char *folder)
{
    size_t size;
    const char *cause, *bytes = scratch_read(path, &size);
    struct profile *profile = profile_decode(bytes, size, INPUTS_DEFAULT_LIMIT, &cause);
    require(profile, "%s %s", path, cause);
    profile->time_ns = input_number(profile, "run_start") +
                       input_number(profile, "sequence") * FIXTURE_INTERVAL_NS;
    profile->duration_ns = FIXTURE_INTERVAL_NS;
    fixture_write(profile, folder);
}

static int profile_program(void **state)
{
    const char *output = scratch_folder(), *folder = scratch_folder();
    fixture_output(
        child_run(STRINGS(TEST_PROGRAM("leaky")),
                  STRINGS(scratch_text("SMOLDER_OUTPUT=%s", output), "SMOLDER_PROFILES=memory",
                          "SMOLDER_SAMPLE_BYTES=32KiB", "SMOLDER_MAX_SAMPLES_PER_SECOND=0",
                          "SMOLDER_SEED=1", "PYROSCOPE_UPLOAD_INTERVAL=10m")));
    glob_t files;
    assert_int_equal(glob(scratch_text("%s/*.pb.gz", output), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        retime(files.gl_pathv[i], folder);
    globfree(&files);
    *state = (void *)folder;
    return 0;
}

static void the_leak_is_named_alone_with_its_line(void **state)
{
    const char *text = report_text(*state, "--leaks");
    assert_int_equal(scratch_count(text, "/min"), 1);
    assert_contains(text, "  forget  ");
    assert_contains(text, "leaky.cc:19\n");
    /* 2 MiB a minute; its 256 samples are uncertain by 7%, and the bound is five times that. */
    const char *rate = strchr(text, '+');
    require(rate, "no rate in %s", text);
    assert_in_range((int)(100 * strtod(rate, NULL)), 130, 270);
}

static void the_peak_names_the_spike_and_not_the_allocator(void **state)
{
    const char *text = report_text(*state, "--type", "peak_space", "--limit", "1");
    assert_contains(text, "  spike  ");
    assert_lacks(report_text(*state, "--type", "peak_space"), "std::");
    assert_contains(report_text(*state, "--type", "peak_space", "--keep-wrappers"), "std::");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_leak_is_named_alone_with_its_line),
        cmocka_unit_test(the_peak_names_the_spike_and_not_the_allocator),
    };
    return cmocka_run_group_tests(tests, profile_program, NULL);
}
