#include "tests/sidecar/rig.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct rig rig_plan(void)
{
    return (struct rig){.socket = scratch_text("%s/socket", scratch_folder()),
                        .output = scratch_folder()};
}

void rig_start(struct rig *rig, const char *const *flags)
{
    const char *command = SMOLDER_COMMAND;
    const char *argv[32] = {command,    "sidecar",   "--socket", rig->socket,
                            "--output", rig->output, "--log",    "debug"};
    for (size_t count = 8; flags && *flags; flags++)
        argv[count++] = *flags;
    rig->sidecar = child_start(argv, NULL);
    child_await_text(rig->sidecar.err_path, "listening on");
}

void rig_stop(struct rig *rig)
{
    kill(rig->sidecar.pid, SIGTERM);
    child_wait(&rig->sidecar);
    require(rig->sidecar.status == 0, "status %d:\n%s", rig->sidecar.status, rig->sidecar.err);
}

struct child rig_service(const struct rig *rig, const char *life, const char *setting)
{
    const char *preload = "LD_PRELOAD=" SMOLDER_LIBRARY;
    struct child service = child_start(
        STRINGS(SERVICE, life), STRINGS(preload, "SMOLDER_SAMPLE_BYTES=1",
                                        scratch_text("SMOLDER_SIDECAR=%s", rig->socket), setting));
    child_await_text(service.out_path, "ready");
    return service;
}

void rig_await_connection(const struct rig *rig, pid_t pid)
{
    child_await_text(rig->sidecar.err_path, scratch_text("(pid %d) has connected", pid));
}

void rig_nap(int *rounds, const char *awaited)
{
    require(++*rounds < 6000, "waited in vain for %s", awaited);
    usleep(10000);
}

/* A zombie has ended too, but only once its last thread has. */
static bool has_ended(pid_t pid)
{
    char status[4096] = "";
    FILE *file = fopen(scratch_text("/proc/%d/status", pid), "re");
    if (!file)
        return true;
    size_t size = fread(status, 1, sizeof status - 1, file);
    fclose(file);
    return !size || (strstr(status, "State:\tZ") && strstr(status, "Threads:\t1\n"));
}

void rig_await_end(pid_t pid)
{
    for (int rounds = 0; !has_ended(pid);)
        rig_nap(&rounds, "a process to end");
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* A connection left in TIME_WAIT keeps the kernel from handing the port to another test, while a
 * server with SO_REUSEADDR may still bind it. */
int rig_free_port(void)
{
    struct sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                bind(server, (struct sockaddr *)&address, length) == 0 && listen(server, 1) == 0 &&
                getsockname(server, (struct sockaddr *)&address, &length) == 0,
            "cannot find a free port");
    int client = rig_connect(ntohs(address.sin_port));
    close(accept(server, NULL, NULL));
    close(client);
    close(server);
    return ntohs(address.sin_port);
}

int rig_connect(int port)
{
    struct sockaddr_in address = loopback(port);
    int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(client, (struct sockaddr *)&address, sizeof address) == 0)
        return client;
    close(client);
    return -1;
}

const char *rig_request(int port, const char *method_and_path)
{
    int client = rig_connect(port);
    if (client < 0)
        return "";
    dprintf(client, "%s HTTP/1.0\r\n\r\n", method_and_path);
    char answer[16384] = "";
    recv(client, answer, sizeof answer - 1, MSG_WAITALL);
    close(client);
    return scratch_text("%s", answer);
}
