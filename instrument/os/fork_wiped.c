#include "instrument/os/fork_wiped.h"

#include <string.h>
#include <sys/mman.h>

struct wiped_page wiped_page;

static _Atomic bool by_kernel;

/* QEMU 7 takes any advice and follows none. A kernel refuses it where nothing is mapped. */
static bool advice_is_ignored(void)
{
    if (system_call(SYS_madvise, NULL, SYSTEM_PAGE, MADV_WIPEONFORK) != 0)
        return false;
    system_call(SYS_madvise, NULL, SYSTEM_PAGE, MADV_KEEPONFORK); /* the page may be real */
    return true;
}

void fork_wiped_prepare(void)
{
    if (!by_kernel)
        by_kernel = !advice_is_ignored() &&
                    system_call(SYS_madvise, &wiped_page, sizeof wiped_page, MADV_WIPEONFORK) == 0;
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
