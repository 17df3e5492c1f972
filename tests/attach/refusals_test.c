/* Each refusal says why and what to do, and the process goes on unharmed. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/attach/attaching.h"

#define HOSTILE TEST_PROGRAM("attach_hostile")
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "

static void expect_refusal(pid_t pid, const char *flag, const char *why, const char *advice)
{
    struct child attach = command_run(1, "attach", pid, STRINGS("--duration=1ms", flag));
    assert_contains(attach.err, why);
    assert_contains(attach.err, advice);
}

static void programs_that_cannot_load_the_library(void **state)
{
    (void)state;
    static const char *const cases[][5] = {
        {(TEST_PROGRAM("attach_static")), NULL, NULL, "statically linked", "link it dynamically"},
        {(TEST_PROGRAM("attach_musl")), NULL, NULL, "musl", "against glibc"},
        {(HOSTILE), "no_thread_locals", NULL, "static TLS", "smolder run"},
        {(HOSTILE), "idle", ("LD_PRELOAD=" SMOLDER_LIBRARY), "cannot be loaded twice",
         "smolder set"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strstr(cases[i][0], "attach_musl") && access(cases[i][0], X_OK) != 0) {
            print_message("skipped: musl, which a cross build lacks\n");
            continue;
        }
        struct child subject =
            subject_start(STRINGS(cases[i][0], cases[i][1]), STRINGS(cases[i][2]));
        expect_refusal(subject.pid, NULL, cases[i][3], cases[i][4]);
        subject_finish(&subject, 0);
    }
}

static void programs_with_no_safe_moment(void **state)
{
    (void)state;
    static const char *const cases[][3] = {{"handler", "State:\tS", "signal handler"},
                                           {"small_stack", "State:\tZ", "no safe moment"},
                                           {"loading", "State:\tS", "dlopen"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct child subject = subject_start(STRINGS(HOSTILE, cases[i][0]), NULL);
        if (strcmp(cases[i][0], "loading") == 0)
            child_await_text(subject.out_path, "stalled");
        child_await_text(scratch_text("/proc/%d/status", subject.pid), cases[i][1]);
        expect_refusal(subject.pid, "--patience=20ms", cases[i][2], "--patience");
        assert_lacks(scratch_read(scratch_text("/proc/%d/maps", subject.pid), NULL), "libsmolder");
        subject_finish(&subject, 0);
    }
}

static void a_stopped_or_traced_process(void **state)
{
    (void)state;
    struct child subject = subject_start(STRINGS(HOSTILE, "idle"), NULL);
    kill(subject.pid, SIGSTOP);
    child_await_text(scratch_text("/proc/%d/status", subject.pid), "State:\tT");
    expect_refusal(subject.pid, NULL, "it is stopped", "kill -CONT");
    kill(subject.pid, SIGCONT);
    subject_await_sleep(&subject);
    assert_int_equal(ptrace(PTRACE_SEIZE, subject.pid, NULL, NULL), 0);
    expect_refusal(subject.pid, NULL, scratch_text("process %d is tracing it", getpid()),
                   "end that");
    subject_finish(&subject, 0);
}

static void seccomp_filters(void **state)
{
    (void)state;
    static const char *const filters[] = {"deadly_filter", "no_signals_filter", "no_clone_filter"};
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++) {
        struct child deadly = subject_start(STRINGS(HOSTILE, filters[i]), NULL);
        expect_refusal(deadly.pid, NULL, "may kill it", "--despite-seccomp");
        subject_finish(&deadly, 0);
    }
    struct child refusing = subject_start(STRINGS(HOSTILE, "refusing_filter"), NULL);
    expect_refusal(refusing.pid, "--despite-seccomp", "cannot load", "not permitted");
    subject_finish(&refusing, 0);

    struct child mild = subject_start(STRINGS(HOSTILE, "mild_filter"), NULL);
    enum { CAP_SYS_ADMIN = 21 };
    const char *rights = strstr(scratch_read("/proc/self/status", NULL), "CapEff:");
    bool reads_filters = strtoull(rights + strlen("CapEff:"), NULL, 16) >> CAP_SYS_ADMIN & 1;
    command_run(!reads_filters, "attach", mild.pid, STRINGS("--duration=1ms"));
    command_run(0, "attach", mild.pid, STRINGS("--duration=1ms", "--despite-seccomp"));
    subject_finish(&mild, 0);
}

/* The build may be in a folder that is closed to others. */
static const char *install_for_nobody(void)
{
    const char *folder = scratch_folder();
    const char *script = "cd \"$0\" && mkdir bin lib && cp \"$1\" \"$2\" bin && cp \"$3\" lib && "
                         "unshare --mount " AS_NOBODY "bin/smolder --version";
    if (geteuid() != 0 || child_run(STRINGS("sh", "-c", script, folder, SMOLDER_COMMAND, HOSTILE,
                                            SMOLDER_LIBRARY ".0"),
                                    NULL)
                                  .status != 0) {
        print_message("changing the user takes root\n");
        skip();
    }
    return folder;
}

/* With a mock of Yama's setting, which only this command sees. */
static struct child attach_as_nobody(const char *folder, pid_t pid, const char *yama)
{
    const char *script = "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
                         "echo \"$2\" >/proc/sys/kernel/yama/ptrace_scope && "
                         "exec " AS_NOBODY "\"$0\"/bin/smolder attach \"$1\" --duration=1ms";
    return child_run(
        STRINGS("unshare", "--mount", "sh", "-c", script, folder, scratch_text("%d", pid), yama),
        NULL);
}

static void rights_to_trace(void **state)
{
    (void)state;
    const char *folder = install_for_nobody();
    const char *script = "exec " AS_NOBODY "\"$0\"/bin/attach_hostile \"$1\"";
    struct child own = subject_start(STRINGS("sh", "-c", script, folder, "idle"), NULL);
    struct child attach = attach_as_nobody(folder, own.pid, "0");
    require(attach.status == 0, "%s", attach.err);
    subject_finish(&own, 0);

    struct child roots = subject_start(STRINGS(HOSTILE, "idle"), NULL);
    assert_contains(attach_as_nobody(folder, roots.pid, "0").err, "belongs to user 0");
    subject_finish(&roots, 0);

    struct child closed = subject_start(STRINGS("sh", "-c", script, folder, "undumpable"), NULL);
    assert_contains(attach_as_nobody(folder, closed.pid, "0").err, "not dumpable");
    assert_contains(attach_as_nobody(folder, closed.pid, "1").err, "ptrace_scope is 1); use sudo");
    assert_contains(attach_as_nobody(folder, closed.pid, "3").err, "Yama forbids all tracing");
    subject_finish(&closed, 0);
}

static void bad_command_lines(void **state)
{
    (void)state;
    static const char *const words[] = {NULL, "0", "12x", "99999999999"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        struct child attach = child_run(STRINGS(SMOLDER_COMMAND, "attach", words[i]), NULL);
        assert_int_equal(attach.status, 2);
        assert_contains(attach.err, "one process's number");
    }
    assert_contains(command_run(1, "attach", INT32_MAX, NULL).err, "no such process");
    struct child subject = subject_start(STRINGS(HOSTILE, "idle"), NULL);
    const char *nowhere = scratch_text("--socket=%s/socket", scratch_folder());
    assert_contains(command_run(2, "attach", subject.pid, STRINGS("--duration=soon")).err,
                    "--duration needs a time");
    assert_contains(command_run(2, "attach", subject.pid, STRINGS(nowhere, "--output=here")).err,
                    "--output belongs to");
    expect_refusal(subject.pid, nowhere, "no sidecar answers", "No such file");
    subject_finish(&subject, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_that_cannot_load_the_library),
        cmocka_unit_test(programs_with_no_safe_moment),
        cmocka_unit_test(a_stopped_or_traced_process),
        cmocka_unit_test(seccomp_filters),
        cmocka_unit_test(rights_to_trace),
        cmocka_unit_test(bad_command_lines),
    };
    return attaching_is_possible() ? cmocka_run_group_tests(tests, NULL, NULL) : TEST_SKIPPED;
}
