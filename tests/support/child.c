#include "tests/support/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/test.h"

enum { POLL_US = 5000, MOST_POLLS = PATIENCE_SECONDS * (1000000 / POLL_US), MAX_VARIABLES = 1024 };

static bool is_set(const char *variable, const char *const *settings)
{
    for (; settings && *settings; settings++)
        if (strncmp(*settings, variable, strcspn(variable, "=") + 1) == 0)
            return true;
    return false;
}

static bool is_inherited(const char *variable, const char *const *settings)
{
    size_t name_length = strcspn(variable, "=");
    return !is_set(variable, settings) && strncmp(variable, "SMOLDER_", 8) != 0 &&
           strncmp(variable, "PYROSCOPE_", 10) != 0 &&
           !(name_length > 6 && strncasecmp(variable + name_length - 6, "_proxy", 6) == 0);
}

struct child child_start(const char *const *argv, const char *const *settings)
{
    struct child child = {.folder = scratch_folder()};
    const char *environment[MAX_VARIABLES] = {0};
    size_t count = 0;
    for (const char *const *setting = settings; setting && *setting; setting++)
        environment[count++] = *setting;
    /* No run finds the names that another has kept. */
    if (!is_set("XDG_CACHE_HOME=", settings))
        environment[count++] = scratch_text("XDG_CACHE_HOME=%s.cache", child.folder);
    /* With this seed, a program's first megabyte has no sample by chance. */
    if (!is_set("SMOLDER_SEED=", settings))
        environment[count++] = "SMOLDER_SEED=10";
    for (char **variable = environ; *variable && count < MAX_VARIABLES - 1; variable++)
        if (is_inherited(*variable, environment))
            environment[count++] = *variable;

    child.out_path = scratch_text("%s.out", child.folder);
    child.err_path = scratch_text("%s.err", child.folder);
    int out = open(child.out_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    int err = open(child.err_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    int input[2];
    require(out >= 0 && err >= 0 && pipe2(input, O_CLOEXEC) == 0, "cannot make the streams");

    child.pid = fork();
    require(child.pid >= 0, "cannot fork");
    if (child.pid == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (dup2(input[0], 0) == 0 && dup2(out, 1) == 1 && dup2(err, 2) == 2 &&
            chdir(child.folder) == 0) {
            closefrom(3);
            execvpe(argv[0], (char *const *)argv, (char *const *)environment);
        }
        _exit(127);
    }
    close(input[0]);
    close(out);
    close(err);
    child.input = input[1];
    return child;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void child_wait(struct child *child)
{
    int status = 0;
    struct rusage usage;
    close(child->input);
    for (int polls = 0; wait4(child->pid, &status, WNOHANG, &usage) != child->pid; polls++) {
        if (polls == 2 * MOST_POLLS)
            kill(-child->pid, SIGKILL);
        require(polls < 2 * MOST_POLLS, "the program hangs; it wrote:\n%s",
                scratch_read(child->err_path, NULL));
        usleep(POLL_US);
    }
    child->signalled = WIFSIGNALED(status);
    child->status = child->signalled ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    child->out = scratch_read(child->out_path, NULL);
    child->err = scratch_read(child->err_path, NULL);
    child->cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

struct child child_run(const char *const *argv, const char *const *settings)
{
    struct child child = child_start(argv, settings);
    child_wait(&child);
    return child;
}

const char *child_await_text(const char *path, const char *text)
{
    for (int polls = 0;; polls++) {
        const char *content = access(path, R_OK) == 0 ? scratch_read(path, NULL) : NULL;
        if (content && strstr(content, text))
            return content;
        require(polls < MOST_POLLS, "\"%s\" never came; %s holds:\n%s", text, path,
                content ? content : "(no file)");
        usleep(POLL_US);
    }
}

void child_nudge(const struct child *child)
{
    require(write(child->input, "\n", 1) == 1, "the program no longer reads its input");
}
