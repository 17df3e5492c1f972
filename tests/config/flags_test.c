#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/command/commands.h"
#include "agent/command/flags.h"
#include "tests/config/loading.h"

static const struct flags_command launcher = {"Usage: run\n", "  an example\n",
                                              OWNER_PROGRAM | OWNER_AGENT, true};
static const struct flags_command sidecar = {"Usage: sidecar\n", NULL, OWNER_AGENT | OWNER_SIDECAR,
                                             false};
static int operand;

static int parse(const struct flags_command *command, const char *const *words)
{
    int count = 0;
    while (words[count])
        count++;
    clearenv();
    log_capture();
    return flags_load(command, count, (char **)words, &loaded, &operand);
}

#define PARSE(command, ...) parse(&(command), STRINGS("sub", __VA_ARGS__))

static void flags_end_at_two_dashes_or_the_first_other_word(void **state)
{
    (void)state;
    assert_int_equal(PARSE(launcher, "--output", "/o", "--output-limit=1M", "--label", "a=1",
                           "--label=b=2", "--", "--seed=1"),
                     FLAGS_PROCEED);
    assert_int_equal(operand, 8);
    assert_string_equal(loaded.output, "/o");
    assert_int_equal(loaded.output_limit_bytes, 1 << 20);
    assert_int_equal(loaded.label_count, 2);
    assert_int_equal(loaded.seed, 0);
    assert_int_equal(PARSE(launcher, "--seed=1", "--seed=2", "ls", "--help"), FLAGS_PROCEED);
    assert_int_equal(operand, 3);
    assert_int_equal(loaded.seed, 2);
}

static void misuse_is_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--sever=x", "did you mean --server?"},
        {"-name", "did you mean --name?"},
        {"--application-name", "did you mean --name?"},
        {"--output", "--output needs a value"},
        {"--interval=15", "--interval \"15\" needs a unit"},
        {"--socket=/s", "belongs to \"smolder sidecar\""},
        {"--auth-token=hunter2", "set PYROSCOPE_AUTH_TOKEN or"},
        {"--key=hunter2", "unknown option --key"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(PARSE(launcher, "--log=off", cases[i][0], "--", "true"), EXIT_USAGE);
        assert_contains(logged, cases[i][1]);
        assert_lacks(logged, "hunter2");
    }
    assert_int_equal(PARSE(sidecar, "--cpu-hz=5"), EXIT_USAGE);
    assert_contains(logged, "give the program SMOLDER_CPU_HZ");
    assert_int_equal(PARSE(sidecar, "--socket", "/s", "extra"), EXIT_USAGE);
}

static const char *help_of(const struct flags_command *command)
{
    const char *path = file_of("");
    int saved = dup(STDOUT_FILENO), file = open(path, O_WRONLY);
    fflush(stdout);
    dup2(file, STDOUT_FILENO);
    int status = parse(command, STRINGS("sub", "-h"));
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    close(file);
    assert_int_equal(status, EXIT_SUCCESS);
    return scratch_read(path, NULL);
}

static void help_lists_the_options_that_apply(void **state)
{
    (void)state;
    const char *help = help_of(&launcher);
    assert_contains(help, "Usage: run\n\nExamples:\n  an example\n");
    assert_contains(help, "--cpu-hz N");
    assert_contains(help, "(100ms to 30m; default 15s)");
    assert_lacks(help, "--socket");
    help = help_of(&sidecar);
    assert_contains(help, "--socket PATH");
    assert_lacks(help, "--cpu-hz");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_end_at_two_dashes_or_the_first_other_word),
        cmocka_unit_test(misuse_is_explained),
        cmocka_unit_test(help_lists_the_options_that_apply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
