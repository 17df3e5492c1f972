/* `smolder run` as a service. The test is the manager, and knows who sent each notification. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/launcher/launcher.h"

static const char daemon_path[] = TEST_PROGRAM("launcher_daemon");

struct service {
    int socket;
    struct child launcher;
    pid_t daemon;
};

struct notification {
    char text[256];
    pid_t sender;
    int descriptor;
};

static struct notification next_notification(const struct service *service)
{
    struct notification note = {.descriptor = -1};
    _Alignas(struct cmsghdr) char control[256];
    struct msghdr message = {.msg_iov = &(struct iovec){note.text, sizeof note.text - 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    require(poll(&(struct pollfd){service->socket, POLLIN, 0}, 1, 60000) == 1 &&
                recvmsg(service->socket, &message, MSG_CMSG_CLOEXEC) > 0,
            "no notification came");
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        memcpy(part->cmsg_type == SCM_RIGHTS ? &note.descriptor : &note.sender, CMSG_DATA(part),
               sizeof(int));
    return note;
}

/* With NotifyAccess=main, only the process that the manager started is heard. */
static struct notification expect_from_main(const struct service *service, const char *text)
{
    struct notification note = next_notification(service);
    assert_string_equal(note.text, text);
    assert_int_equal(note.sender, service->launcher.pid);
    return note;
}

static struct service start(const char *habit)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/notify", scratch_folder());
    struct service service = {.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    assert_int_equal(setsockopt(service.socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)),
                     0);
    assert_int_equal(bind(service.socket, (struct sockaddr *)&address, sizeof address), 0);
    service.launcher = child_start(
        STRINGS("sh", "-c", "WATCHDOG_PID=$$ SYSTEMD_EXEC_PID=$$ exec \"$@\"", "-", smolder, "run",
                daemon_path, habit),
        STRINGS(scratch_text("NOTIFY_SOCKET=%s", address.sun_path), "WATCHDOG_USEC=400000"));
    const char *out = child_await_text(service.launcher.out_path, "\n");
    assert_contains(out, "watchdog 1");
    service.daemon = (pid_t)strtol(out + strlen("pid "), NULL, 10);
    expect_from_main(&service, scratch_text("MAINPID=%d\nREADY=1", service.launcher.pid));
    return service;
}

static void stop(struct service *service)
{
    kill(service->launcher.pid, SIGRTMAX);
    expect_from_main(service, "STOPPING=1");
    close(service->socket);
    child_wait(&service->launcher);
    assert_int_equal(service->launcher.status, 7);
}

static void a_service_gets_ready_reloads_and_stops(void **state)
{
    (void)state;
    struct service service = start("store");
    int stored = expect_from_main(&service, "FDSTORE=1").descriptor;
    struct stat given, wanted;
    assert_int_equal(fstat(stored, &given), 0);
    assert_int_equal(stat(service.launcher.out_path, &wanted), 0);
    assert_int_equal(given.st_ino, wanted.st_ino);
    close(stored);
    kill(service.launcher.pid, SIGHUP);
    expect_from_main(&service, "RELOADING=1");
    stop(&service);
}

static void a_worker_does_not_speak_as_the_main_process(void **state)
{
    (void)state;
    struct service service = start("worker");
    struct notification note = next_notification(&service);
    assert_string_equal(note.text, "STATUS=worker");
    assert_int_equal(note.sender, find_child(service.launcher.pid, "run-reaper"));
    stop(&service);
}

static void a_process_outside_the_service_is_not_passed_on(void **state)
{
    (void)state;
    struct service service = start("plain");
    size_t size;
    const char *variables =
        child_run(STRINGS("cat", scratch_text("/proc/%d/environ", service.daemon)), NULL).out_path;
    variables = scratch_read(variables, &size);
    const char *inbox = memmem(variables, size, "NOTIFY_SOCKET=@", strlen("NOTIFY_SOCKET=@"));
    require(inbox, "the daemon has no socket of the launcher's");
    inbox += strlen("NOTIFY_SOCKET=@");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", inbox);
    assert_int_equal(sendto(service.socket, "READY=1", 7, 0, (struct sockaddr *)&address,
                            (socklen_t)(sizeof address.sun_family + 1 + strlen(inbox))),
                     7);
    stop(&service);
}

static void the_launcher_stands_in_for_a_successor(void **state)
{
    (void)state;
    struct service service = start("hand-over");
    expect_from_main(&service, scratch_text("MAINPID=%d", service.launcher.pid));
    expect_from_main(&service, "STATUS=successor");
    stop(&service);
}

/* As KillMode=control-group does it. A real-time signal queues, so a duplicate could not hide. */
static void a_signal_to_each_process_arrives_once(void **state)
{
    (void)state;
    for (const char *const *habit = STRINGS("plain", "own-session"); *habit; habit++) {
        struct service service = start(*habit);
        pid_t reaper = find_child(service.launcher.pid, "run-reaper");
        pid_t agent = await_agent(service.launcher.pid);
        kill(service.launcher.pid, SIGRTMIN);
        usleep(1000);
        kill(reaper, SIGRTMIN);
        kill(service.daemon, SIGRTMIN);
        kill(agent, SIGTERM);
        stop(&service);
        assert_int_equal(scratch_count(service.launcher.out, got(SIGRTMIN)), 1);
        assert_lacks(service.launcher.err, "died");
    }
}

/* An older systemd names no pid, so a script in a service passes on just this variable. */
static void a_scripts_signal_to_the_group_reaches_a_command_that_left_it(void **state)
{
    (void)state;
    struct child child =
        child_start(STRINGS(smolder, "run", "setsid", "sh", "-c", "echo up; exec sleep 20"),
                    STRINGS(scratch_text("NOTIFY_SOCKET=%s/unused", scratch_folder())));
    child_await_text(child.out_path, "up");
    assert_int_equal(killpg(child.pid, SIGTERM), 0);
    child_wait(&child);
    assert_true(child.signalled);
}

static void the_watchdog_stays_calm_while_the_last_profiles_are_delivered(void **state)
{
    (void)state;
    struct service service = start("plain");
    pid_t agent = await_agent(service.launcher.pid);
    kill(agent, SIGSTOP);
    kill(service.launcher.pid, SIGRTMAX);
    expect_from_main(&service, "STOPPING=1");
    for (int i = 0; i < 3; i++)
        expect_from_main(&service, "WATCHDOG=1");
    kill(agent, SIGCONT);
    close(service.socket);
    child_wait(&service.launcher);
    assert_int_equal(service.launcher.status, 7);
}

static void activation_sockets_reach_the_command(void **state)
{
    (void)state;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", scratch_folder());
    struct child child = child_start(STRINGS("systemd-socket-activate", "-E", "XDG_CACHE_HOME",
                                             "-l", address.sun_path, "sh", "-c",
                                             "read -r id; LISTEN_PIDFDID=$id exec \"$@\"", "-",
                                             smolder, "run", daemon_path, "brief"),
                                     NULL);
    struct stat status = {0};
    int pidfd = (int)syscall(SYS_pidfd_open, child.pid, 0);
    fstat(pidfd, &status);
    close(pidfd);
    dprintf(child.input, "%ju\n", (uintmax_t)status.st_ino);
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int rounds = 0; connect(client, (struct sockaddr *)&address, sizeof address) != 0;)
        rig_nap(&rounds, "the socket");
    child_wait(&child);
    close(client);
    assert_contains(child.out, "sockets 1 watchdog 0 id 1");
}

static void what_was_meant_for_another_process_stays_so(void **state)
{
    (void)state;
    struct child child = child_run(
        RUN("sh", "-c", "echo $LISTEN_PID $WATCHDOG_PID $NOTIFY_SOCKET"),
        STRINGS("LISTEN_PID=1", "WATCHDOG_PID=1", "SYSTEMD_EXEC_PID=1", "NOTIFY_SOCKET=/unused"));
    assert_string_equal(child.out, "1 1 /unused\n");
}

static void the_unit_in_the_manual_is_valid(void **state)
{
    (void)state;
    struct child child = child_run(
        STRINGS("sh", "-ec",
                "sed -n '/^\\[Unit\\]/,/^WantedBy/p' \"$0\" | "
                "sed \"s|/usr/bin/smolder|$1|; s|/usr/bin/web|$2|\" >web.service; "
                "grep -q ExecStart web.service; systemd-analyze verify --man=no ./web.service",
                SOURCE_DIR "/docs/systemd.md", smolder, daemon_path),
        NULL);
    assert_lacks(child.err, "web.service");
    assert_int_equal(child.status, 0);
}

int main(void)
{
    if (child_run(STRINGS("sh", "-c", "command -v systemd-socket-activate"), NULL).status != 0) {
        puts("skipped: systemd's tools are not installed");
        return TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_service_gets_ready_reloads_and_stops),
        cmocka_unit_test(a_worker_does_not_speak_as_the_main_process),
        cmocka_unit_test(a_process_outside_the_service_is_not_passed_on),
        cmocka_unit_test(the_launcher_stands_in_for_a_successor),
        cmocka_unit_test(a_signal_to_each_process_arrives_once),
        cmocka_unit_test(a_scripts_signal_to_the_group_reaches_a_command_that_left_it),
        cmocka_unit_test(the_watchdog_stays_calm_while_the_last_profiles_are_delivered),
        cmocka_unit_test(activation_sockets_reach_the_command),
        cmocka_unit_test(what_was_meant_for_another_process_stays_so),
        cmocka_unit_test(the_unit_in_the_manual_is_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
