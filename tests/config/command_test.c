#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

static const char command[] = SMOLDER_COMMAND;
#define SMOLDER(...) child_run(STRINGS(command, __VA_ARGS__), NULL)

static void help_and_version_go_to_standard_output(void **state)
{
    (void)state;
    struct child child = SMOLDER("--help");
    assert_int_equal(child.status, 0);
    assert_contains(child.out, "\n  settings ");
    child = SMOLDER("help", "settings");
    assert_int_equal(child.status, 0);
    assert_contains(child.out, "Usage: smolder settings");
    assert_string_equal(SMOLDER("--version").out, "smolder " SMOLDER_VERSION "\n");
}

static void assert_misuse(struct child child, const char *message)
{
    assert_int_equal(child.status, 2);
    assert_string_equal(child.out, "");
    assert_contains(child.err, message);
}

static void misuse_exits_with_2_and_a_hint(void **state)
{
    (void)state;
    assert_misuse(child_run(STRINGS(command), NULL), "Usage: smolder");
    assert_misuse(SMOLDER("setitngs"), "did you mean settings?");
    assert_misuse(SMOLDER("help", "setting"), "did you mean settings?");
    assert_misuse(SMOLDER("--verison"), "did you mean --version?");
    assert_misuse(SMOLDER("settings", "--format", "pdf"), "not one of text, markdown, man, names");
}

static void a_failed_write_is_a_failure(void **state)
{
    (void)state;
    struct child child =
        child_run(STRINGS("/bin/sh", "-c", "\"$0\" settings >/dev/full", command), NULL);
    assert_int_equal(child.status, 1);
    assert_contains(child.err, "cannot write");
}

static void every_format_lists_the_public_settings(void **state)
{
    (void)state;
    for (const char *const *format = STRINGS("text", "markdown", "man", "names"); *format;
         format++) {
        const char *out = SMOLDER("settings", "--format", *format).out;
        assert_contains(out, "PYROSCOPE_SERVER_ADDRESS");
        assert_contains(out, "SMOLDER_LOG");
        assert_lacks(out, "SMOLDER_LAUNCH_TOKEN");
    }
}

static void the_settings_page_is_current(void **state)
{
    (void)state;
    const char *table = strstr(scratch_read(SOURCE_DIR "/docs/settings.md", NULL), "\n### ");
    require(table && strcmp(table + 1, SMOLDER("settings", "--format=markdown").out) == 0,
            "update it: sed -i '/^### /,$d' docs/settings.md && "
            "build/bin/smolder settings --format markdown >>docs/settings.md");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version_go_to_standard_output),
        cmocka_unit_test(misuse_exits_with_2_and_a_hint),
        cmocka_unit_test(a_failed_write_is_a_failure),
        cmocka_unit_test(every_format_lists_the_public_settings),
        cmocka_unit_test(the_settings_page_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
