#include "instrument/maps/maps_source.h"

#include <sys/mman.h>

#include "instrument/maps/changes.h"
#include "instrument/maps/mappings.h"
#include "instrument/maps/proc_sender.h"
#include "instrument/maps/thread_stacks.h"
#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/os/process.h"

void maps_load(void)
{
    thread_stacks_load();
}

void maps_end_of_load(void)
{
    if (!process_has(SEGMENT_HAS_RESIDENT))
        mappings_stop();
}

bool maps_are_noteworthy(void)
{
    return mappings_bytes_mapped() >= 1 << 20;
}

static void begin_noting(void)
{
    mappings_start();
    thread_stacks_start();
}

static void prepare(uint32_t features)
{
    if (!(features & SEGMENT_HAS_RESIDENT)) {
        mappings_stop();
        return;
    }
    mappings_prepare();
    begin_noting();
}

static void visit(int64_t now_ns, const struct stack *stack)
{
    (void)now_ns, (void)stack;
    if (!process_has(SEGMENT_HAS_RESIDENT))
        return;
    changes_settle();
    proc_sender_look();
}

static void start(void)
{
    visit(0, NULL);
}

static void retune(enum retune_step step, const struct retuning *change)
{
    if (step == RETUNE_PREPARE && retuning_starts(change, SEGMENT_HAS_RESIDENT))
        mappings_prepare();
    if (step == RETUNE_AFTER && retuning_starts(change, SEGMENT_HAS_RESIDENT)) {
        begin_noting();
        start();
    }
    if (step == RETUNE_AFTER && retuning_stops(change, SEGMENT_HAS_RESIDENT))
        mappings_stop();
}

/* The agents of a family of processes need memory in common, which only a fork can give them. */
static void open_ledger(void)
{
    static _Atomic bool is_open;
    if (process.settings.sidecar[0] || atomic_exchange(&is_open, true))
        return;
    OWN_MEMORY_IN_FLUX;
    long ledger = memory_locks_map(NULL, PAGE_LEDGER_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (ledger < 0)
        return;
    system_call(SYS_madvise, ledger, PAGE_LEDGER_BYTES, MADV_DONTDUMP);
    own_memory_add((void *)ledger, PAGE_LEDGER_BYTES);
    changes_set_ledger((void *)ledger);
}

static void on_fork(enum fork_step step)
{
    static _Thread_local bool is_on;
    if (step == FORK_BEFORE && (is_on = process_has(SEGMENT_HAS_RESIDENT))) {
        open_ledger();
        changes_set_flags(REGIONS_IN_PARENT, 0);
    }
    if (!is_on)
        return;
    proc_sender_fork(step);
    changes_fork(step);
    if (step == FORK_IN_CHILD) {
        thread_stacks_in_child();
        changes_set_flags(REGIONS_IN_CHILD, REGIONS_IN_PARENT);
    }
}

static bool publish(enum publish_step step, struct segment *segment)
{
    (void)segment;
    if (step == PUBLISH_CLOSE)
        mappings_stop();
    else if (step == PUBLISH_UPKEEP && mappings_are_noted())
        changes_settle();
    return true;
}

const struct source maps_source = {.prepare = prepare,
                                   .start = start,
                                   .retune = retune,
                                   .fork = on_fork,
                                   .publish = publish,
                                   .send_owed = proc_sender_look,
                                   .visit = visit};
