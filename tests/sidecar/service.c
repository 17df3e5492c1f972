/* A program whose heap is known to the byte. argv[1] names its life. */
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sidecar/service.h"

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the blocks are meant to stay. */
static void *hold_at_start(void)
{
    return malloc(START_BYTES);
}

static void *hold_later(void)
{
    return malloc(LATER_BYTES);
}

static void churn(size_t size)
{
    free(malloc(size));
}

/* Keeps sampling until its input ends, and holds another block for each line. */
static void serve(void)
{
    puts("ready");
    for (int lines = 0;;) {
        churn(100);
        char byte;
        if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 5) <= 0)
            continue;
        if (read(0, &byte, 1) != 1)
            return;
        hold_later();
        printf("held %d\n", ++lines);
    }
}

static void fork_workers(void)
{
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            hold_later();
            exit(0);
        }
    }
    while (wait(NULL) > 0) {
    }
}

/* Takes no sample until the file "go" appears, and ends at "stop", or after two minutes. */
static void become_daemon(void)
{
    if (fork() != 0)
        exit(0);
    setsid();
    if (fork() != 0)
        _exit(0);
    closefrom(0);
    alarm(120);
    while (access("go", F_OK) != 0)
        usleep(5000);
    hold_later();
    FILE *file = fopen("pid", "w");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0)
        exit(1);
    while (access("stop", F_OK) != 0) {
        churn(100);
        usleep(5000);
    }
}

static void descend(unsigned path)
{
    if (path <= 1)
        churn(16 << 20); /* so large that it is always sampled */
    else if (path & 1)
        descend(path >> 1);
    else
        descend(path / 2);
}

/* Each worker takes 100 heap samples a second, over 256 stacks, until its input ends. */
static void crowd(long workers)
{
    while (--workers > 0 && fork() != 0) {
    }
    for (unsigned turn = 0; poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 10) <= 0; turn++)
        descend(256 + turn % 256);
}

int main(int argc, char **argv)
{
    const char *life = argc > 1 ? argv[1] : "exit";
    setvbuf(stdout, NULL, _IOLBF, 0);
    hold_at_start();
    if (strcmp(life, "workers") == 0)
        fork_workers();
    else if (strcmp(life, "daemon") == 0)
        become_daemon();
    else if (strcmp(life, "crowd") == 0 && argc > 2)
        crowd(strtol(argv[2], NULL, 10));
    else
        serve();

    if (strcmp(life, "_exit") == 0)
        _exit(0);
    if (strcmp(life, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(life, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(life, "exec") == 0)
        execle("/bin/true", "true", NULL, (char *[]){NULL});
    return 0;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
