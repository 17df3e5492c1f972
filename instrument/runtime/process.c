#include "instrument/runtime/process.h"

#include <string.h>
#include <sys/mman.h>

struct process process;
struct process_local local;

void process_prepare(void)
{
    if (process.wiped_by_kernel)
        return;
    process.wiped_by_kernel = system_call(SYS_madvise, &local, sizeof local, MADV_WIPEONFORK) == 0;
}

void process_after_fork(void)
{
    if (!process.wiped_by_kernel) {
        struct segment *inherited = local.segment;
        memset(&local, 0, sizeof local);
        if (inherited)
            system_call(SYS_munmap, inherited, sizeof *inherited);
    }
    local.pid = (pid_t)system_call(SYS_getpid);
    local.born_ns = system_now();
}

bool process_is_own(void)
{
    pid_t pid = (pid_t)system_call(SYS_getpid);
    if (pid < 0) /* a sandbox */
        return local.pid != 0;
    if (!local.pid)
        local.pid = pid;
    return local.pid == pid;
}
