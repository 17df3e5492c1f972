#include "tests/unwind/guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "instrument/unwind/unwind.h"

void guest_print_stack(const char *label)
{
    uint64_t frames[64];
    size_t count = unwind_here(frames, 64);
    printf("%s:", label);
    for (size_t i = 0; i < count; i++) {
        const struct module_description *module = unwind_module(frame_module(frames[i]));
        if (module)
            printf(" %s%s", module->path, module->inode ? "" : "(no-file)");
        else
            printf(" marker-%d", (int)frames[i]);
    }
    puts("");
}

void guest_call(void (*function)(void))
{
    function();
    __asm__ volatile("");
}

__attribute__((constructor)) static void start(void)
{
    const char *doomed = getenv("DELETE_FIRST");
    if (doomed)
        unlink(doomed);
    struct error error;
    for (int round = 0; round < 2; round++)
        if (!unwind_prepare(&error))
            puts(error.message);
    guest_print_stack("constructor");
}
