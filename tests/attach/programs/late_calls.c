/* Spins until a line of input comes, and then waits or writes until the input ends. No handler can
 * run, so nothing may cut that call short. */
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tests/attach/programs/subject.h"

static char data[1 << 22];
static int ends[2];
static atomic_bool is_ordered;

static void *follow_input(void *unused)
{
    expect(getchar() == '\n');
    is_ordered = true;
    await_end(NULL);
    expect(write(ends[1], "", 1) == 1);
    while (read(ends[1], (char[1 << 16]){0}, 1 << 16) > 0)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    expect(argc == 2 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct epoll_event event = {.events = EPOLLIN};
    expect(strcmp(argv[1], "wait") != 0 || epoll_create1(0) >= 0);
    int events = epoll_create1(0);
    expect(epoll_ctl(events, EPOLL_CTL_ADD, ends[0], &event) == 0);
    expect(pthread_create(&(pthread_t){0}, NULL, follow_input, NULL) == 0);
    get_ready();
    while (!is_ordered)
        continue;
    puts("done 1");
    fflush(stdout);
    if (strcmp(argv[1], "wait") == 0)
        expect(epoll_wait(events, &event, 1, -1) == 1);
    else if (strcmp(argv[1], "write") == 0)
        expect(write(ends[0], data, sizeof data) == sizeof data);
    else if (strcmp(argv[1], "bare_wait") == 0) /* `syscall` keeps no copy of an argument */
        expect(syscall(SYS_epoll_pwait, events, &event, 1, -1, NULL, 8) == 1);
    else
        expect(syscall(SYS_write, ends[0], data, sizeof data) == sizeof data);
    return 0;
}
