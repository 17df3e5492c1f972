/* Tells what a command inherits ("state"), or which signals reach it (anything else). */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void print_state(void)
{
    for (int descriptor = 0; descriptor < 256; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("descriptor %d: %o\n", descriptor, (unsigned)fcntl(descriptor, F_GETFL));
    struct rlimit limit;
    for (int resource = 0; getrlimit(resource, &limit) == 0; resource++)
        printf("limit %d: %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strstr(line, "SigBlk") || strstr(line, "SigIgn") || strstr(line, "ShdPnd") ||
            strstr(line, "Threads") || strstr(line, "Umask"))
            fputs(line, stdout);
    printf("in the leader's group: %d\n", getpgrp() == getpgid(getppid()));
}

/* SIGRTMAX ends it. Having the highest number, it comes after all that were sent before it. */
static void print_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGURG);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    alarm(120);
    printf("ready %d\n", getpid());
    for (siginfo_t info = {0}; info.si_signo != SIGRTMAX && info.si_signo != SIGALRM;)
        if (sigwaitinfo(&signals, &info) > 0)
            printf("got %d with %d;\n", info.si_signo,
                   info.si_code == SI_QUEUE ? info.si_value.sival_int : 0);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(mode, "own-group") == 0)
        setpgid(0, 0);
    if (strcmp(mode, "state") == 0)
        print_state();
    else
        print_signals();
    return 0;
}
