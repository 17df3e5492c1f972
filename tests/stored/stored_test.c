/* Files as release 0.1 wrote or read them. Every later release must open them whole, so neither
 * they nor these figures, which are from `go tool pprof`, may change. */
#include "tests/support/child.h"
#include "tests/support/test.h"

#define STORED SOURCE_DIR "/tests/stored/0.1"

static int64_t total_of(const char *type)
{
    struct child report =
        child_run(STRINGS((SMOLDER_COMMAND), "report", (STORED "/profiles"), "--label", "env=demo",
                          "--type", type, "--format", "folded"),
                  NULL);
    assert_int_equal(report.status, 0);
    assert_string_equal(report.err, "");
    assert_contains(report.out, "main;serve_request;");
    int64_t total = 0;
    for (const char *end = report.out; (end = strchr(end, '\n')); end++)
        total +=
            strtoll((const char *)memrchr(report.out, ' ', (size_t)(end - report.out)), NULL, 10);
    return total;
}

static void profiles_keep_their_totals(void **state)
{
    (void)state;
    assert_int_equal(total_of("alloc_space"), 1476209662);
    assert_int_equal(total_of("inuse_space"), 35584231);
    assert_int_equal(total_of("peak_space"), 36141969);
    assert_int_equal(total_of("cpu"), 1907703710);
}

static void a_settings_file_keeps_its_meaning(void **state)
{
    (void)state;
    struct child check =
        child_run(STRINGS((SMOLDER_COMMAND), "check", "--config", (STORED "/smolder.env")), NULL);
    assert_int_equal(check.status, 0);
    assert_string_equal(check.err, "");
    for (const char *const *value =
             STRINGS("shop front", "env=prod,region=eu", " 30s", " 256KiB", "memory,cpu,peak");
         *value; value++)
        assert_contains(check.out, *value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_keep_their_totals),
        cmocka_unit_test(a_settings_file_keeps_its_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
