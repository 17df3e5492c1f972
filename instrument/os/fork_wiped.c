#include "instrument/os/fork_wiped.h"

#include <string.h>
#include <sys/mman.h>

struct wiped_page wiped_page;

static _Atomic bool by_kernel, is_emulated;

/* A kernel refuses this advice where nothing is mapped, and any that it does not know. A seccomp
 * filter might mind the latter, so that comes second. */
static bool advice_is_ignored(void)
{
    if (system_call(SYS_madvise, NULL, SYSTEM_PAGE, MADV_WIPEONFORK) != 0)
        return false;
    system_call(SYS_madvise, NULL, SYSTEM_PAGE, MADV_KEEPONFORK); /* the page may be real */
    return system_call(SYS_madvise, NULL, SYSTEM_PAGE, -1) == 0;
}

void fork_wiped_prepare(void)
{
    if (by_kernel || is_emulated)
        return;
    is_emulated = advice_is_ignored();
    by_kernel = !is_emulated &&
                system_call(SYS_madvise, &wiped_page, sizeof wiped_page, MADV_WIPEONFORK) == 0;
}

bool fork_wiped_is_emulated(void)
{
    return is_emulated;
}

bool fork_wiped_by_kernel(void)
{
    return by_kernel;
}

void fork_wiped_after_fork(void)
{
    if (!by_kernel)
        memset(wiped_page.slots, 0, sizeof wiped_page.slots);
}
