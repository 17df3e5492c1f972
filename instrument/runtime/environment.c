#include "instrument/runtime/environment.h"

#include <stdlib.h>

#include "instrument/runtime/gate.h"
#include "instrument/runtime/own_threads.h"
#include "instrument/runtime/process.h"
#include "instrument/runtime/thread.h"

static __typeof__(setenv) *next_setenv;
static __typeof__(putenv) *next_putenv;
static __typeof__(clearenv) *next_clearenv;

void environment_find_next(void)
{
    next_setenv = system_find_next("setenv");
    next_putenv = system_find_next("putenv");
    next_clearenv = system_find_next("clearenv");
}

#define HOOK(name, parameters, arguments)                                               \
    EXPORT int name parameters                                                          \
    {                                                                                   \
        if (!next_##name)                                                               \
            environment_find_next();                                                    \
        if (!own_threads_exist() || !process_agent_is_inside() || this_thread.excluded) \
            return next_##name arguments;                                               \
        gate_close(GATE_PATIENCE_NS);                                                   \
        int result = next_##name arguments;                                             \
        gate_open();                                                                    \
        return result;                                                                  \
    }

HOOK(setenv, (const char *name, const char *value, int replace), (name, value, replace))
HOOK(putenv, (char *assignment), (assignment))
HOOK(clearenv, (void), ())
