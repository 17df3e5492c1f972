/* The launcher under an interactive bash, on a terminal. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "tests/launcher/launcher.h"

#define PROMPT "<prompt>"

static struct {
    int master;
    pid_t shell;
    char screen[1 << 16];
    size_t size, seen;
} terminal;

/* Reads up to the next `text`, and returns what it passed. */
static const char *await(const char *text)
{
    const char *start = terminal.screen + terminal.seen, *found;
    while (!(found = strstr(start, text))) {
        ssize_t size = -1;
        if (poll(&(struct pollfd){.fd = terminal.master, .events = POLLIN}, 1, 60000) > 0)
            size = read(terminal.master, terminal.screen + terminal.size,
                        sizeof terminal.screen - 1 - terminal.size);
        require(size > 0, "\"%s\" never came:\n%s", text, terminal.screen);
        terminal.size += (size_t)size;
    }
    terminal.seen = (size_t)(found - terminal.screen) + strlen(text);
    return scratch_text("%.*s", (int)(found - start), start);
}

static void type(const char *keys)
{
    assert_int_equal(write(terminal.master, keys, strlen(keys)), strlen(keys));
}

static int open_terminal(void **state)
{
    (void)state;
    memset(&terminal, 0, sizeof terminal);
    terminal.master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    require(terminal.master >= 0 && unlockpt(terminal.master) == 0, "cannot open a terminal");
    int slave = open(ptsname(terminal.master), O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes = {0};
    require(tcgetattr(slave, &modes) == 0, "cannot open the terminal's other end");
    modes.c_lflag = (modes.c_lflag & ~(tcflag_t)ECHO) | NOFLSH;
    tcsetattr(slave, TCSANOW, &modes);
    const char *folder = scratch_folder(), *prompt = "PS1=" PROMPT;
    const char *const *environment =
        STRINGS(prompt, "HISTFILE=", "PATH=/usr/bin:/bin", scratch_text("S=%s", smolder),
                scratch_text("SUBJECT=%s", subject));
    terminal.shell = fork();
    if (terminal.shell == 0) {
        for (int number = 1; number < SIGRTMIN; number++)
            signal(number, SIG_DFL);
        if (setsid() > 0 && ioctl(slave, TIOCSCTTY, 0) == 0 && dup2(slave, 0) == 0 &&
            dup2(slave, 1) == 1 && dup2(slave, 2) == 2 && chdir(folder) == 0)
            execle("/bin/bash", "bash", "--norc", "--noediting", "-i", NULL, environment);
        _exit(127);
    }
    close(slave);
    await(PROMPT);
    return 0;
}

static int close_terminal(void **state)
{
    (void)state;
    close(terminal.master);
    kill(terminal.shell, SIGKILL);
    waitpid(terminal.shell, NULL, 0);
    return 0;
}

static void assert_status(int status)
{
    type("echo status=$?\n");
    await("status=");
    assert_int_equal(strtol(await(PROMPT), NULL, 10), status);
}

static void keys_and_resizes_arrive_once(void **state)
{
    (void)state;
    type("\"$S\" run -- \"$SUBJECT\"\n");
    await("ready");
    /* Held back, a forwarded copy could not merge with the terminal's own. */
    pid_t launcher = tcgetpgrp(terminal.master), reaper;
    for (int rounds = 0; !(reaper = find_child(launcher, "run-reaper"));)
        rig_nap(&rounds, "the reaper");
    kill(reaper, SIGSTOP);
    await_state(reaper, 'T');
    type("\003");
    await(got(SIGINT));
    type("\034");
    await(got(SIGQUIT));
    ioctl(terminal.master, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = 99});
    await(got(SIGWINCH));
    kill(reaper, SIGCONT);
    kill(launcher, SIGRTMAX);
    assert_int_equal(scratch_count(await(PROMPT), "got "), 1);
    assert_status(0);
}

static void a_job_can_be_suspended_and_resumed_and_interrupted(void **state)
{
    (void)state;
    type("set -b; \"$S\" run -- sed s/^/read:/\n");
    type("one\n");
    await("read:one");
    type("\032");
    await("Stopped");
    assert_status(128 + SIGTSTP);
    type("bg\n"); /* it stops again, as it reads from the terminal */
    await("Stopped");
    type("fg\n");
    await("read:/");
    type("two\n");
    await("read:two");
    type("\003");
    assert_contains(await(PROMPT), "smolder:");
    assert_status(128 + SIGINT);
}

static void a_shell_under_the_launcher_controls_its_own_jobs(void **state)
{
    (void)state;
    type("PS1='<inner>' \"$S\" run -- bash --norc --noediting -i\n");
    await("<inner>");
    type("\"$SUBJECT\"\n");
    await("ready");
    type("\032");
    await("Stopped");
    await("<inner>");
    type("kill -9 %1; wait -f %1; exit 5\n");
    await(PROMPT);
    assert_status(5);
}

/* The kernel tells only the session's leader. */
static void a_hangup_reaches_the_command(void **state)
{
    (void)state;
    const char *out = scratch_text("%s/out", scratch_folder());
    type(scratch_text("exec \"$S\" run -- \"$SUBJECT\" >%s\n", out));
    child_await_text(out, "ready");
    close(terminal.master);
    terminal.master = -1;
    child_await_text(out, got(SIGHUP));
    kill(terminal.shell, SIGRTMAX);
    rig_await_end(terminal.shell);
    assert_int_equal(scratch_count(scratch_read(out, NULL), got(SIGHUP)), 1);
}

#define ON_TERMINAL(test) cmocka_unit_test_setup_teardown(test, open_terminal, close_terminal)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_TERMINAL(keys_and_resizes_arrive_once),
        ON_TERMINAL(a_job_can_be_suspended_and_resumed_and_interrupted),
        ON_TERMINAL(a_shell_under_the_launcher_controls_its_own_jobs),
        ON_TERMINAL(a_hangup_reaches_the_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
