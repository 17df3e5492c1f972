#include "instrument/signals/dump.h"

#include "instrument/link/link.h"
#include "instrument/runtime/keeper.h"
#include "instrument/signals/watch.h"

static void ask_for_dump(void)
{
    struct segment *segment =
        process.settings.dump_signal && process_is_own() ? link_segment(system_now(), false) : NULL;
    if (!segment)
        return;
    segment->control.dump.asked++;
    if (process_agent_is_inside())
        keeper_wake();
    else
        link_wake();
}

void dump_start(void)
{
    if (process.settings.dump_signal && !watch_signal(process.settings.dump_signal, ask_for_dump))
        link_notice("cannot install a handler for SMOLDER_DUMP_SIGNAL");
}
