/* The launcher's agent. It has a session of its own, so that it outlasts whatever ends the job. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/client/listener.h"
#include "agent/command/run.h"
#include "agent/command/serving.h"
#include "agent/report/summary.h"
#include "agent/symbols/debuginfod_client.h"
#include "base/clock.h"

/* The folder is made before the first profile, so that a report meanwhile can say why it is empty;
 * but not so soon that a short command, such as ls, sees it. */
#define FOLDER_DELAY_NS (300 * NS_PER_MS)

enum { LAUNCHER, LIFELINE, SIGNALS, WATCHED };

struct vigil {
    const struct run_agent *plan;
    struct agent *agent;
    struct running_report recording; /* for the summary; empty if there will be none */
    struct pollfd watched[WATCHED];  /* a descriptor becomes -1 once it has had its say */
    int64_t next_trim_ns;
    int64_t leave_ns; /* after SIGTERM */
    int64_t folder_due_ns;
    bool made_folder;
};

static void record(void *context, const struct folder_file *file, const struct profile *profile,
                   bool written)
{
    struct running_report *recording = context;
    if (recording->report)
        running_report_add(recording, file, profile, written);
}

/* Anyone can see the socket's name, but only our programs see the token. */
bool run_agent_draw_names(struct run_agent *plan, struct error *error)
{
    uint64_t random[4];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_set(error, "cannot get random bytes: %s", strerror(errno));
    plan->options = (struct agent_options){
        .place = &place_launcher, .run_id = random[0] | 1, .run_start_ns = clock_unix()};
    snprintf(plan->socket, sizeof plan->socket, "@smolder-%016" PRIx64, random[1]);
    snprintf(plan->token, sizeof plan->token, "%016" PRIx64 "%016" PRIx64, random[2], random[3]);
    return true;
}

bool run_agent_prepare(struct run_agent *plan, struct settings *settings, struct error *error)
{
    const struct setting_override folder = {"SMOLDER_OUTPUT", "smolder-profiles", NULL};
    plan->settings = settings;
    return (settings->server[0] || settings->output[0] ||
            settings_override(settings, &folder, 1, error)) &&
           run_agent_draw_names(plan, error) &&
           (plan->listener = listener_open(plan->socket, plan->token, error));
}

struct agent *run_agent_create(const struct run_agent *plan, struct running_report *recording,
                               struct error *error)
{
    const struct settings *settings = plan->settings;
    if (!settings->server[0] && settings->log >= LOG_LEVEL_WARN &&
        !running_report_start(recording, settings->output, RUNNING_REPORT_LIMITS))
        log_error("there will be no summary: out of memory");
    struct agent_options options = plan->options;
    options.file_observer = (struct folder_observer){record, recording};
    return agent_create(settings, &options, error);
}

void run_agent_summarize(const struct run_agent *plan, struct running_report *recording, int signal)
{
    char run[32];
    snprintf(run, sizeof run, "%016" PRIx64, plan->options.run_id);
    if (recording->report)
        summary_print(stderr, recording, run, signal);
}

static void summarize(struct vigil *vigil, int status)
{
    run_agent_summarize(vigil->plan, &vigil->recording, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

static void serve(struct vigil *vigil)
{
    int64_t due_ns = serving_step(vigil->agent, &vigil->next_trim_ns);
    if (clock_monotonic() >= vigil->folder_due_ns) {
        vigil->made_folder = mkdir(vigil->plan->settings->output, 0777) == 0;
        vigil->folder_due_ns = INT64_MAX;
    }
    due_ns = due_ns < vigil->folder_due_ns ? due_ns : vigil->folder_due_ns;
    agent_wait(vigil->agent, due_ns, vigil->watched, WATCHED);
    if (vigil->watched[LIFELINE].revents)
        vigil->watched[LIFELINE].fd = -1;
    if (vigil->watched[SIGNALS].revents) {
        vigil->watched[SIGNALS].fd = -1;
        vigil->leave_ns = clock_monotonic() + vigil->plan->settings->grace_ns;
    }
}

/* Clients count too, as the reaper may have been killed with the job's process group. */
static bool anyone_is_left(struct vigil *vigil)
{
    if (vigil->watched[LIFELINE].fd >= 0)
        return true;
    agent_step(vigil->agent);
    return agent_get_stats(vigil->agent).clients;
}

static void serve_descendants(struct vigil *vigil)
{
    running_report_clear(&vigil->recording);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    vigil->watched[SIGNALS].fd = signalfd(-1, &signals, SFD_CLOEXEC);
    serving_release_streams(STDERR_FILENO);
    close(vigil->watched[LAUNCHER].fd);
    vigil->watched[LAUNCHER].fd = -1;
    while (anyone_is_left(vigil) && clock_monotonic() < vigil->leave_ns)
        serve(vigil);
}

/* Whoever waits for the launcher may kill all that is left as soon as it returns. */
static void deliver_so_far(struct vigil *vigil)
{
    agent_flush(vigil->agent);
    int64_t deadline_ns = clock_monotonic() + vigil->plan->settings->exit_timeout_ns;
    while (agent_get_stats(vigil->agent).uploads.queued && clock_monotonic() < deadline_ns) {
        agent_wait(vigil->agent, clock_monotonic() + 5 * NS_PER_MS, NULL, 0);
        agent_step(vigil->agent);
    }
}

static void serve_run(struct vigil *vigil)
{
    while (!vigil->watched[LAUNCHER].revents)
        serve(vigil);
    struct run_news end = {.outlived = true}; /* for all we know, if the launcher was killed */
    bool awaited = recv(vigil->watched[LAUNCHER].fd, &end, sizeof end, 0) > 0;
    if (end.outlived && awaited) {
        deliver_so_far(vigil);
        summarize(vigil, end.status);
        log_line(vigil->plan->settings->server[0] ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
                 "descendants of the command are still running; process %d profiles them",
                 getpid());
    }
    if (end.outlived)
        serve_descendants(vigil);
    else
        agent_await_names(vigil->agent);
    struct agent_stats stats;
    agent_finish(vigil->agent, clock_monotonic() + vigil->plan->settings->exit_timeout_ns, &stats);
    bool never_ran =
        !stats.clients_accepted && WIFEXITED(end.status) &&
        (WEXITSTATUS(end.status) == RUN_CANNOT_EXECUTE || WEXITSTATUS(end.status) == RUN_NOT_FOUND);
    if (!end.outlived && !never_ran)
        summarize(vigil, end.status);
}

/* The command runs either way, so a server that cannot be used must not cost it the folder too. */
static struct agent *create_with_what_works(struct vigil *vigil, struct error *error)
{
    const struct settings *settings = vigil->plan->settings;
    struct agent *agent = run_agent_create(vigil->plan, &vigil->recording, error);
    if (agent || !settings->server[0] || !settings->output[0])
        return agent;
    log_error("%s; profiles go to %s alone", error->message, settings->output);
    static struct settings without_server;
    static struct run_agent plan;
    without_server = *settings;
    without_server.server[0] = 0;
    plan = *vigil->plan;
    plan.settings = &without_server;
    vigil->plan = &plan;
    return run_agent_create(&plan, &vigil->recording, error);
}

void run_agent(const struct run_agent *plan, int launcher, int lifeline)
{
    setsid();
    prctl(PR_SET_NAME, "smolder-agent");
    serving_close_others((int[]){launcher, lifeline, listener_socket(plan->listener)}, 3);
    serving_release_streams(STDOUT_FILENO);
    serving_prepare();
    setvbuf(stderr, NULL, _IOLBF, 0); /* the summary prints a line in many pieces */
    debuginfod_client_anchor_cache();
    if (chdir("/") != 0)
        log_debug("the working folder stays in use");

    struct error error;
    struct vigil vigil = {
        .plan = plan,
        .watched = {{launcher, POLLIN, 0}, {lifeline, POLLIN, 0}, {-1, POLLIN, 0}},
        .leave_ns = INT64_MAX};
    vigil.folder_due_ns =
        plan->settings->output[0] ? clock_monotonic() + FOLDER_DELAY_NS : INT64_MAX;
    vigil.agent = create_with_what_works(&vigil, &error);
    if (vigil.agent) {
        if (!agent_take_listener(vigil.agent, plan->listener, &error))
            log_error("%s; the command runs unprofiled", error.message);
        serve_run(&vigil);
    } else {
        log_error("%s; the command runs unprofiled", error.message);
        listener_close(plan->listener);
        serving_release_streams(STDERR_FILENO);
        close(launcher);
        poll(&vigil.watched[LIFELINE], 1, -1); /* programs still load the library by its alias */
    }
    if (vigil.made_folder)
        rmdir(plan->settings->output); /* if it has stayed empty */
    run_library_remove_alias(&plan->library);
    _exit(0);
}
