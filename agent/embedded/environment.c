#include "agent/embedded/environment.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* Points at argc, which the arguments and the first environment follow. */
extern void *__libc_stack_end;

static char *(*programs_getenv)(const char *name);
static _Thread_local bool is_ours;
/* Until then only our libraries' constructors call, and on our thread. */
static atomic_bool loaded;

void environment_claim_thread(void)
{
    is_ours = true;
    loaded = true;
}

/* Runs while this library is being loaded. */
__attribute__((constructor)) static void find_programs_getenv(void)
{
    programs_getenv = dlsym(dlopen(NULL, RTLD_LAZY), "getenv");
}

__attribute__((visibility("default"))) char *getenv(const char *name)
{
    if (loaded && !is_ours) /* the program has come to use one of those libraries too */
        return programs_getenv(name);
    long *start = __libc_stack_end;
    size_t length = strlen(name);
    for (char **entry = (char **)&start[start[0] + 2], *text; (text = *entry); entry++) {
        if (strncmp(text, name, length) == 0 && text[length] == '=')
            return text + length + 1;
    }
    return NULL;
}

__attribute__((visibility("default"))) char *secure_getenv(const char *name)
{
    return getauxval(AT_SECURE) ? NULL : getenv(name);
}
