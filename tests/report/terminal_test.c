/* Colour, progress and memory use, which need a terminal or a process without sanitizers. */
#include <pty.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/report/fixture.h"

enum { DAY_OF_FILES = 12000, STACKS = 20 };

struct session {
    char screen[65536];
    long peak_kib;
};

/* Runs the command with a terminal for its output and its messages. */
static const struct session *on_terminal(const char *const *argv, const char *const *environment)
{
    static struct session session;
    int terminal;
    pid_t pid = forkpty(&terminal, NULL, NULL, NULL);
    require(pid >= 0, "no terminal");
    if (pid == 0) {
        execve(fixture_command, (char *const *)argv, (char *const *)environment);
        _exit(127);
    }
    size_t size = 0;
    for (ssize_t got;
         (got = read(terminal, session.screen + size, sizeof session.screen - 1 - size)) > 0;)
        size += (size_t)got;
    session.screen[size] = '\0';
    struct rusage usage;
    assert_int_equal(wait4(pid, NULL, 0, &usage), pid);
    close(terminal);
    session.peak_kib = usage.ru_maxrss;
    return &session;
}

static void colour_needs_a_terminal_and_honours_no_color(void **state)
{
    (void)state;
    const char *path = fixture_write_heap(scratch_folder(), AT(0), "main@m.c:1", HEAP(.live = 1));
    const char *const *argv = STRINGS("smolder", "report", path);
    assert_contains(on_terminal(argv, STRINGS("TERM=xterm"))->screen, "\033[1m");
    assert_contains(on_terminal(argv, STRINGS("NO_COLOR="))->screen, "\033[1m");
    assert_lacks(on_terminal(argv, STRINGS("NO_COLOR=1"))->screen, "\033[1m");
    assert_lacks(on_terminal(argv, STRINGS("TERM=dumb"))->screen, "\033[1m");
    assert_lacks(report_text(path), "\033");
    argv = STRINGS("smolder", "report", path, "--format", "pprof");
    assert_contains(on_terminal(argv, STRINGS("TERM=xterm"))->screen, "name a file with -o");
}

static void write_day(const char *folder)
{
    for (uint32_t i = 0; i < DAY_OF_FILES; i++) {
        struct profile *profile = fixture_start(AT(.sequence = i));
        for (uint32_t j = 0; j < STACKS; j++) {
            char stack[64], span[32];
            snprintf(stack, sizeof stack, "main|loop|serve|handler%u|parse", j);
            snprintf(span, sizeof span, "span_id=%016x", i * STACKS + j);
            fixture_add_heap(profile, stack, span, HEAP(KIB, KIB));
        }
        fixture_write(profile, folder);
    }
}

static void a_day_of_files_shows_progress_and_takes_memory_for_its_stacks(void **state)
{
    (void)state;
    const char *folder = scratch_folder(), *const *plain = STRINGS("NO_COLOR=1");
    write_day(folder);
    const char *merged = scratch_text("%s/all.pb.gz", scratch_folder());
    const char *first = "2026-01-31T12:00:15Z";
    long one_file_kib =
        on_terminal(STRINGS("smolder", "report", folder, "--to", first, "-o", merged), plain)
            ->peak_kib;
    const struct session *day =
        on_terminal(STRINGS("smolder", "report", folder, "-o", merged), plain);
    assert_contains(day->screen, "reading files: 1 of 12000");
    printf("one file: %ld KiB; %d files: %ld KiB\n", one_file_kib, DAY_OF_FILES, day->peak_kib);
    /* The index takes under half a KiB a file. Keeping each file's samples would take over two. */
    assert_true(day->peak_kib - one_file_kib < DAY_OF_FILES);
    assert_contains(report_folded(merged, "--type", "alloc_objects"), "handler7;parse 12000\n");
    assert_string_equal(run_report(folder, "--to", "2026-01-31T17:00:00Z").err, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colour_needs_a_terminal_and_honours_no_color),
        cmocka_unit_test(a_day_of_files_shows_progress_and_takes_memory_for_its_stacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
