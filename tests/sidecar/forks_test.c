/* Forked children, in each of the agent's three homes. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/sidecar/rig.h"

#define NGINX "/usr/sbin/nginx"

enum home { INSIDE, LAUNCHER, SIDECAR };

static struct child start(enum home home, struct rig *rig, const char *sample_bytes,
                          const char *const *command)
{
    *rig = rig_plan();
    if (home == SIDECAR)
        rig_start(rig, STRINGS("--interval", "200ms"));
    const char *argv[16] = {SMOLDER_COMMAND, "run", "--"};
    for (size_t count = 3; *command; command++)
        argv[count++] = *command;
    return child_start(home == LAUNCHER ? argv : argv + 3,
                       STRINGS(scratch_text("SMOLDER_SAMPLE_BYTES=%s", sample_bytes),
                               "PYROSCOPE_UPLOAD_INTERVAL=200ms", "SMOLDER_EXIT_TIMEOUT=10s",
                               home == SIDECAR ? scratch_text("SMOLDER_SIDECAR=%s", rig->socket)
                                               : scratch_text("SMOLDER_OUTPUT=%s", rig->output),
                               home == LAUNCHER ? NULL : "LD_PRELOAD=" SMOLDER_LIBRARY));
}

static int64_t figure(const struct rig *rig, pid_t pid, const char *type, const char *function)
{
    if (!profiles_count(rig->output, "memory", .pid = (uint32_t)pid))
        return 0;
    struct profiles *heap = profiles_load(rig->output, "memory", .pid = (uint32_t)pid);
    int64_t value = profiles_cumulative(heap, type, function);
    profiles_destroy(heap);
    return value;
}

static void await_last_profile(const struct rig *rig, pid_t pid)
{
    for (int rounds = 0;; rig_nap(&rounds, "a last profile")) {
        struct profiles *heap = profiles_load(rig->output, "memory", .pid = (uint32_t)pid);
        bool last = profiles_comment(heap, "final");
        profiles_destroy(heap);
        if (last)
            return;
    }
}

static void workers_report_only_their_own_blocks(enum home home)
{
    struct rig rig;
    struct child service = start(home, &rig, "1", STRINGS(SERVICE, "workers"));
    child_wait(&service);
    assert_int_equal(service.status, 0);
    if (home == SIDECAR)
        rig_stop(&rig);
    assert_int_equal(figure(&rig, 0, "inuse_space", "hold_at_start"), START_BYTES);
    assert_int_equal(figure(&rig, 0, "alloc_space", "hold_at_start"), START_BYTES);
    assert_int_equal(figure(&rig, 0, "inuse_space", "hold_later"), WORKERS * LATER_BYTES);
}

static void a_daemon_takes_over_its_parents_blocks(enum home home)
{
    struct rig rig;
    struct child service = start(home, &rig, "1", STRINGS(SERVICE, "daemon"));
    child_wait(&service);
    assert_int_equal(service.status, 0);
    scratch_write(scratch_text("%s/go", service.folder), "", 0);
    pid_t daemon = strtol(child_await_text(scratch_text("%s/pid", service.folder), "\n"), NULL, 10);
    for (int rounds = 0; figure(&rig, daemon, "inuse_space", "hold_at_start") != START_BYTES;)
        rig_nap(&rounds, "the daemon to report what it inherited");
    scratch_write(scratch_text("%s/stop", service.folder), "", 0);
    rig_await_end(daemon);
    await_last_profile(&rig, daemon);
    if (home == SIDECAR)
        rig_stop(&rig);

    assert_int_equal(figure(&rig, daemon, "inuse_space", "hold_later"), LATER_BYTES);
    assert_int_equal(figure(&rig, 0, "alloc_space", "hold_at_start"), START_BYTES);
    const char *smolder = SMOLDER_COMMAND;
    struct child report =
        child_run(STRINGS(smolder, "report", rig.output, "--format", "folded"), NULL);
    assert_contains(report.out, scratch_text("hold_at_start %d\n", START_BYTES));
}

static const char *write_nginx_config(const char *folder, int port)
{
    const char *path = scratch_text("%s/nginx.conf", folder);
    const char *text =
        scratch_text("worker_processes 2; pid nginx.pid; error_log nginx.log;\n"
                     "events {}\n"
                     "http { access_log off; client_body_temp_path a; proxy_temp_path b;\n"
                     "  fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;\n"
                     "  server { listen 127.0.0.1:%d reuseport; return 200 pid=$pid; } }\n",
                     port);
    scratch_write(path, text, strlen(text));
    return path;
}

/* Sends requests until two workers that are not among the `known` show their allocations. */
static void await_two_workers(const struct rig *rig, int port, pid_t *workers, size_t known)
{
    for (int rounds = 0, count = (int)known; count < (int)known + 2;) {
        rig_nap(&rounds, "nginx's workers to be profiled");
        const char *answer = NULL;
        for (int i = 0; i < 20; i++)
            answer = strstr(rig_request(port, "GET /"), "pid=");
        pid_t pid = answer ? strtol(answer + strlen("pid="), NULL, 10) : 0;
        for (int i = 0; i < count; i++)
            pid = pid == workers[i] ? 0 : pid;
        if (pid && figure(rig, pid, "alloc_space", "ngx_event_accept") > 0) {
            struct stat process;
            assert_int_equal(stat(scratch_text("/proc/%d", pid), &process), 0);
            assert_int_not_equal(process.st_uid, 0);
            workers[count++] = pid;
        }
    }
}

static pid_t nginx_master;

static int stop_nginx(void **state)
{
    (void)state;
    if (nginx_master > 0 && kill(nginx_master, SIGTERM) == 0)
        rig_await_end(nginx_master);
    nginx_master = 0;
    return 0;
}

/* As root, nginx runs its workers as nobody. */
static void nginx_workers_are_profiled_across_a_reload(enum home home)
{
    if (access(NGINX, X_OK) != 0)
        skip();
    struct rig rig;
    const char *folder = scratch_folder();
    int port = rig_free_port();
    struct child nginx =
        start(home, &rig, "4KiB",
              STRINGS(NGINX, "-e", "stderr", "-p", folder, "-c", write_nginx_config(folder, port)));
    child_wait(&nginx);
    require(nginx.status == 0, "nginx did not start:\n%s", nginx.err);
    nginx_master = strtol(child_await_text(scratch_text("%s/nginx.pid", folder), "\n"), NULL, 10);
    pid_t workers[4];
    await_two_workers(&rig, port, workers, 0);
    kill(nginx_master, SIGHUP);
    await_two_workers(&rig, port, workers, 2);
    stop_nginx(NULL);
    for (size_t i = 0; i < 4; i++)
        await_last_profile(&rig, workers[i]);
    if (home == SIDECAR)
        rig_stop(&rig);
    assert_string_equal(scratch_read(scratch_text("%s/nginx.log", folder), NULL), "");
}

struct trial {
    void (*body)(enum home);
    enum home home;
};

static void run_trial(void **state)
{
    const struct trial *trial = *state;
    trial->body(trial->home);
}

/* clang-format off */
#define IN_HOME(body, home) {#body " " #home, run_trial, NULL, stop_nginx, &(struct trial){body, home}}
/* clang-format on */
#define IN_EACH_HOME(body) IN_HOME(body, INSIDE), IN_HOME(body, LAUNCHER), IN_HOME(body, SIDECAR)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_HOME(workers_report_only_their_own_blocks),
        IN_EACH_HOME(a_daemon_takes_over_its_parents_blocks),
        IN_EACH_HOME(nginx_workers_are_profiled_across_a_reload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
