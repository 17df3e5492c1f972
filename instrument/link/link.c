#include "instrument/link/link.h"

#include <errno.h>
#include <sys/mman.h>

#include "instrument/heap/heap.h"
#include "instrument/heap/sites.h"
#include "instrument/link/courier.h"
#include "instrument/link/destinations.h"
#include "instrument/link/identity.h"
#include "instrument/link/records.h"
#include "instrument/probes/buffers.h"
#include "instrument/runtime/labels.h"

#define UPKEEP_EVERY_NS (250 * NS_PER_MS)
#define HEARTBEAT_STALE_NS NS_PER_SECOND
#define ABSTRACT_STALE_NS (10 * NS_PER_SECOND)
#define ADOPTION_WINDOW_NS (5 * NS_PER_SECOND)
#define FORK_WAIT_NS (20 * NS_PER_MS)

/* Under the lock. A child inherits these, and sets them afresh with its first segment. */
static uint32_t last_generation;
static uint64_t socket_identity; /* of the agent that has the segment */
static int64_t delivered_ns;
static uint32_t passes_at_delivery;
static _Atomic int undelivered_because;
static _Atomic uint32_t modules_sent;
static pid_t heap_owner; /* the process that reports the blocks that a child inherits */
static pid_t inherited_from, forked_by;
static uint64_t inherited_from_id;
static _Atomic pid_t forking_pid;
static _Atomic(struct segment *) forking_segment;
static int64_t attached_ns;

static _Atomic(const char *) notices[SEGMENT_NOTICES];

bool link_reserve(void *start, size_t size)
{
    uintptr_t page = (uintptr_t)start & -(uintptr_t)SYSTEM_PAGE;
    long result =
        system_call(SYS_madvise, page, (uintptr_t)start + size - page, MADV_POPULATE_WRITE);
    /* Any other failure is an old kernel or a sandbox, where a plain touch has to do. */
    return result != -ENOMEM && result != -EFAULT;
}

void link_count_loss(enum segment_loss kind, uint64_t count)
{
    struct segment *segment = local.segment;
    if (!segment)
        return;
    atomic_fetch_add_explicit(&local.losses, count, memory_order_relaxed);
    atomic_fetch_add_explicit(&segment->control.losses[kind], count, memory_order_relaxed);
}

void link_notice(const char *text)
{
    for (size_t i = 0; i < SEGMENT_NOTICES; i++) {
        const char *known = NULL;
        if (atomic_compare_exchange_strong(&notices[i], &known, text)) {
            local.next_upkeep_ns = 0;
            link_upkeep(system_now(), false);
            return;
        }
        if (known == text)
            return;
    }
}

static void publish_notices(struct segment *segment)
{
    for (uint32_t i = segment->control.notice_count; i < SEGMENT_NOTICES && notices[i]; i++) {
        memcpy(segment->notices[i], notices[i], strnlen(notices[i], SEGMENT_NOTICE_SIZE - 1));
        atomic_store_explicit(&segment->control.notice_count, i + 1, memory_order_release);
    }
}

static uint32_t publish_modules(struct segment *segment)
{
    uint32_t count = unwind_module_count(), first = segment->control.module_count;
    if (!first)
        first = 1;
    if (first < count &&
        link_reserve(&segment->modules[first], (count - first) * sizeof *segment->modules)) {
        for (uint32_t number = first; number < count; number++)
            segment->modules[number] = *unwind_module(number);
        atomic_store_explicit(&segment->control.module_count, count, memory_order_release);
    }
    return count;
}

/* A slow thread may still hold a pointer to a segment that we gave up. So its place is never
 * unmapped: it becomes empty private memory, and later takes the next segment. */
static struct segment *map_segment(struct segment *place, int file)
{
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long address = system_call(SYS_mmap, place, sizeof *place, PROT_READ | PROT_WRITE,
                               flags | (place ? MAP_FIXED : 0), file, 0);
    if (address < 0)
        return NULL;
    if (process.wiped_by_kernel)
        system_call(SYS_madvise, address, sizeof *place, MADV_DONTFORK);
    system_call(SYS_madvise, address, sizeof *place, MADV_DONTDUMP);
    system_call(SYS_madvise, address, sizeof *place, MADV_NOHUGEPAGE);
    return (struct segment *)address;
}

static void retire(struct segment *segment)
{
    map_segment(segment, -1);
    local.retired = segment;
}

/* Builds a segment from the private tables and makes it the current one. */
static bool switch_segment(int file)
{
    struct segment *old = local.segment, *segment = map_segment(local.retired, file);
    if (!segment)
        return false;
    local.retired = NULL;
    bool reserved = link_reserve(segment, offsetof(struct segment, samples));
    if (reserved)
        segment->identity = *identity_get();
    if (!reserved || !records_prepare(segment) || !destinations_publish(segment) ||
        !buffers_move(segment)) {
        retire(segment);
        return false;
    }
    labels_publish(segment);
    local.modules_published = publish_modules(segment);
    if (old) {
        segment->control.passes = old->control.passes;
        segment->control.heir_of = old->control.heir_of;
        segment->control.peak_error_bytes = old->control.peak_error_bytes;
        segment->control.heap_samples = old->control.heap_samples;
        segment->control.dump.asked = old->control.dump.asked - old->control.dump.done;
        sites_publish(segment);
    }
    local.segments_made++;
    local.segment = segment;
    if (old) {
        old->control.state = SEGMENT_REPLACED;
        sites_carry_over(old);
        records_carry_over(old, segment);
        retire(old);
    }
    return true;
}

static int deliver(void)
{
    /* A child made now would inherit the descriptor, and with it the lock that means "alive". */
    if (local.forks_under_way)
        return EAGAIN;
    uint64_t identity = courier_socket_identity();
    int socket = courier_connect();
    if (socket < 0)
        return -socket;
    int file = courier_create_memory(sizeof(struct segment));
    int result = file < 0 ? file : switch_segment(file) ? 0 : -ENOMEM;
    if (result == 0) {
        passes_at_delivery = local.segment->control.passes;
        result = courier_send(socket, MESSAGE_SEGMENT, identity_get()->key, 0, &file, 1);
    } else {
        system_call(SYS_close, socket);
    }
    if (file >= 0)
        system_call(SYS_close, file);
    if (result == 0) {
        socket_identity = identity;
        delivered_ns = system_now();
        modules_sent = 1;
    }
    return -result;
}

static void begin_process(int64_t now_ns)
{
    if (++last_generation % LIVE_GENERATIONS == 0) {
        heap_clear();
        last_generation++;
    }
    local.generation = last_generation;
    inherited_from_id = identity_get()->process_id;
    identity_begin_process();
    inherited_from = heap_owner;
    heap_owner = local.pid;
    attached_ns = now_ns;
    undelivered_because = ENOTCONN;
    if (inherited_from && !local.born_ns)
        thread_seed_process(system_random()); /* no fork handler did */
}

/* Inherited blocks stay the parent's to report, unless it has ended, as a daemon's does. */
static void consider_adoption(int64_t now_ns)
{
    if (!inherited_from || !local.segment)
        return;
    bool orphaned = forked_by && system_call(SYS_getppid) != forked_by;
    if (orphaned && system_call(SYS_kill, inherited_from, 0) == -ESRCH) {
        heap_adopt();
        local.segment->control.heir_of = inherited_from_id;
        inherited_from = 0;
    } else if (now_ns - attached_ns > ADOPTION_WINDOW_NS) {
        inherited_from = 0;
    }
}

/* A silent agent with the same socket is only stopped or busy, and will read on. */
static bool agent_was_replaced(int64_t now_ns)
{
    const struct segment_control *control = &local.segment->control;
    int64_t heartbeat_ns = control->heartbeat_ns;
    if (now_ns - heartbeat_ns < HEARTBEAT_STALE_NS)
        return false;
    /* An abstract socket has no file to compare, so a farewell or a long silence must do. A
     * launcher never comes back. */
    if (process.settings.sidecar[0] == '@')
        return !process.settings.launch_token[0] &&
               ((!heartbeat_ns && control->passes != passes_at_delivery) ||
                now_ns - (heartbeat_ns ? heartbeat_ns : delivered_ns) > ABSTRACT_STALE_NS);
    uint64_t identity = courier_socket_identity();
    return identity && identity != socket_identity;
}

static void check_connection(int64_t now_ns)
{
    if (!local.generation)
        begin_process(now_ns);
    if (!process_agent_is_inside() &&
        (undelivered_because || !local.segment || agent_was_replaced(now_ns)))
        undelivered_because = deliver();
    /* Until an agent outside takes one, figures gather in private memory. */
    if (!local.segment)
        switch_segment(-1);
    consider_adoption(now_ns);
    local.next_upkeep_ns = now_ns + UPKEEP_EVERY_NS;
}

/* Outside the lock, since opening a file may take long. A launcher opens files itself. */
static void send_modules(struct segment *segment)
{
    if (undelivered_because || modules_sent >= local.modules_published ||
        (process.settings.launch_token[0] && !segment->control.modules_wanted))
        return;
    uint64_t mask = system_block_signals();
    if (!atomic_exchange(&local.sending, true)) {
        uint32_t number = modules_sent;
        while (number < local.modules_published && courier_send_module(identity_get(), number) &&
               atomic_compare_exchange_strong(&modules_sent, &number, number + 1))
            number++;
        local.sending = false;
    }
    system_restore_signals(mask);
}

static void send_destinations(struct segment *segment)
{
    if (undelivered_because || process_agent_is_inside())
        return;
    destinations_send_dump(segment);
    if (!destinations_are_owed(segment))
        return;
    uint64_t mask = system_block_signals();
    if (!atomic_exchange(&local.sending, true)) {
        destinations_send_traces(segment);
        local.sending = false;
    }
    system_restore_signals(mask);
}

struct segment *link_upkeep(int64_t now_ns, bool may_wait)
{
    if (!process.running)
        return NULL;
    if (!lock_take(&local.lock, may_wait))
        return local.segment;
    /* With the agent inside, an attached process needs no system call here. */
    bool settled = local.segment && process_agent_is_inside() && !inherited_from;
    bool own = !settled && process.running && process_is_own();
    if (settled)
        local.next_upkeep_ns = INT64_MAX;
    else if (own && now_ns >= local.next_upkeep_ns)
        check_connection(now_ns);
    struct segment *segment = local.segment;
    if (segment) {
        local.modules_published = publish_modules(segment);
        publish_notices(segment);
        buffers_follow_agent(segment);
    }
    lock_release(&local.lock);
    if (own && segment) {
        send_modules(segment);
        send_destinations(segment);
    }
    return segment;
}

struct segment *link_hurry(void)
{
    local.next_upkeep_ns = 0;
    return link_upkeep(system_now(), true);
}

bool link_open(uint32_t features)
{
    identity_begin_run(features);
    heap_owner = forked_by = 0;
    local.live_bytes = local.live_variance = local.peak_bytes = local.peak_floor = 0;
    local.allocated_bytes = local.heap_samples = local.time_samples = local.losses = 0;
    return link_hurry();
}

bool link_is_delivered(int *cause)
{
    *cause = local.segment ? undelivered_because : ENOTCONN;
    return !*cause;
}

void link_wake(void)
{
    struct segment *segment = local.segment;
    if (segment && !undelivered_because)
        destinations_send_dump(segment);
    uint64_t mask = system_block_signals();
    int socket = courier_connect();
    if (socket >= 0)
        courier_send(socket, MESSAGE_WAKE, identity_get()->key, 0, NULL, 0);
    system_restore_signals(mask);
}

void link_close(void)
{
    lock_take(&local.lock, true);
    struct segment *segment = atomic_exchange(&local.segment, NULL);
    local.generation = 0;
    buffers_move(NULL);
    for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++)
        destinations_release(kind);
    if (segment)
        retire(segment);
    heap_clear();
    for (size_t i = 0; i < SEGMENT_NOTICES; i++)
        notices[i] = NULL;
    lock_release(&local.lock);
}

/* Holding the lock across the fork could deadlock with the program's own fork handlers. */
void link_before_fork(void)
{
    local.forks_under_way++;
    int64_t deadline_ns = system_now() + FORK_WAIT_NS;
    for (uint32_t state; (state = local.lock.state) != LOCK_FREE || local.sending;) {
        if (system_now() > deadline_ns)
            break;
        system_wait(&local.lock.state, state, system_now() + NS_PER_MS / 10);
    }
    forking_pid = local.pid;
    forking_segment = local.segment;
}

void link_after_fork(bool in_child)
{
    if (!in_child) {
        local.forks_under_way--;
        return;
    }
    forked_by = forking_pid;
    /* If a signal handler forked, the hook that it interrupted still points into the segment. */
    struct segment *place = forking_segment;
    if (place && system_call(SYS_mmap, place, sizeof *place, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
                             0) == (long)place)
        system_call(SYS_madvise, place, sizeof *place, MADV_DONTFORK);
    for (size_t i = 0; i < SEGMENT_NOTICES; i++)
        notices[i] = NULL;
}
