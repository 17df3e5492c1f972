#include "agent/attach/safe_moment.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "agent/attach/cut_transfers.h"
#include "agent/attach/remote.h"
#include "agent/attach/stack_check.h"
#include "agent/attach/stubs.h"
#include "base/clock.h"
#include "base/intern.h"

#define EXAMINE_EVERY_NS (100 * NS_PER_MS)
#define WAITING_FIRST_NS (TRACEE_HIDES_FIRST_ARGUMENT ? 100 * NS_PER_MS : 0)
#define LONGEST_PAUSE_NS (NS_PER_MS / 2)

enum activity { WAITING, RUNNING, BLOCKED_OTHERWISE };
enum attempt { ATTEMPT_FAILED, ATTEMPT_HOLDS, ATTEMPT_FATAL };

struct search {
    struct target *target;
    struct held_thread *thread;
    struct error *error;
    int64_t deadline_ns;
    /* Each stop makes some timeouts start over, so a wait that was no good is left alone. */
    struct intern useless_waits;
    size_t verdicts[STACK_SMALL + 1];
};

struct glimpse {
    pid_t id;
    char line[252]; /* of /proc/ID/syscall: the number, six arguments, sp and pc */
};

static enum activity take_glimpse(const struct target *target, struct glimpse *glimpse)
{
    char *at = glimpse->line;
    if (!remote_file(remote_path(glimpse->id, "syscall"), at, sizeof glimpse->line) || *at == 'r')
        return RUNNING;
    struct system_call call = {.number = strtol(at, &at, 10)};
    for (size_t i = 0; i < sizeof call.arguments / sizeof *call.arguments; i++)
        call.arguments[i] = strtoull(at, &at, 16);
    const char *pc = strrchr(at, ' ');
    return pc && stack_check_accepts_wait(target, &call, strtoull(pc, NULL, 16)) &&
                   !cut_transfers_is_gathering(target, glimpse->id, &call)
               ? WAITING
               : BLOCKED_OTHERWISE;
}

bool safe_moment_mend_transfer(const struct target *target, struct held_thread *thread)
{
    tracee_registers registers = thread->registers;
    return cut_transfers_resume(target, thread->id, &registers) &&
           held_thread_set_registers(thread, &registers);
}

/* A loop on dlopen is hardly ever in its own code, so the thread is led past us as it returns. */
static enum thread_stop await_return(struct search *search, const struct stack_judgement *call)
{
    struct held_thread *thread = search->thread;
    struct stub stub = tracee_detour_stub(call->return_address);
    uintptr_t found = 0, detour = stubs_place(&search->target->space, thread->id, &stub);
    if (!detour || !remote_read(thread->id, call->return_slot, &found, sizeof found) ||
        found != call->return_address ||
        !remote_write(thread->id, call->return_slot, &detour, sizeof detour))
        return STOP_ASKED;
    enum thread_stop stop;
    do
        stop = held_thread_run(thread, search->deadline_ns);
    while (stop == STOP_SYSTEM_CALL && (tracee_pc(&thread->registers) != detour + stub.landing ||
                                        tracee_is_entering(&thread->registers)));
    if (stop != STOP_SYSTEM_CALL)
        return stop;
    tracee_registers registers = thread->registers;
    tracee_end_detour(&registers, call->return_address);
    held_thread_set_registers(thread, &registers);
    thread->since_ns = clock_monotonic();
    return held_thread_settle(thread);
}

/* A thread that is ending cannot be traced either, so only the target's own speaks for all. */
static bool is_forbidden(struct search *search, pid_t id)
{
    struct target *target = search->target;
    return id == target->id &&
           (!target_examine(target, search->error) ||
            (id == target->id && !target_explain_refusal(target, EPERM, search->error)));
}

static enum attempt try_thread(struct search *search, pid_t id)
{
    struct held_thread *thread = search->thread;
    struct stack_judgement judgement = {.verdict = STACK_BUSY};
    enum thread_stop stop = held_thread_seize(thread, id);
    if (stop == STOP_ASKED)
        judgement = stack_check(search->target, thread);
    if (judgement.verdict == STACK_SAFE_ON_RETURN &&
        (stop = await_return(search, &judgement)) == STOP_ASKED)
        judgement = stack_check(search->target, thread);
    if (stop == STOP_TIMEOUT) {
        error_set(search->error,
                  "there was no safe moment, because thread %d stayed in one call "
                  "to the loader or the kernel. Nothing was loaded; try again, or "
                  "raise --patience",
                  id);
        return ATTEMPT_FATAL;
    }
    if (stop == STOP_GONE)
        return errno == EPERM && is_forbidden(search, id) ? ATTEMPT_FATAL : ATTEMPT_FAILED;
    if (safe_moment_mend_transfer(search->target, thread) ||
        tracee_programs_sp(id, &thread->registers) != tracee_sp(&thread->registers))
        judgement.verdict = STACK_SAFE; /* for give_up: it is busy with a transfer's rest */
    else if (judgement.verdict == STACK_SAFE)
        return ATTEMPT_HOLDS;
    search->verdicts[judgement.verdict]++;
    held_thread_release(thread);
    return ATTEMPT_FAILED;
}

static enum attempt try_threads(struct search *search, enum activity wanted)
{
    enum attempt attempt = ATTEMPT_FAILED;
    DIR *threads = opendir(remote_path(search->target->pid, "task").text);
    for (pid_t id; attempt == ATTEMPT_FAILED && search->target->libc &&
                   (id = remote_next_number(threads)) > 0;) {
        struct glimpse glimpse = {.id = id};
        if (take_glimpse(search->target, &glimpse) != wanted ||
            intern_find(&search->useless_waits, &glimpse, sizeof glimpse) != INTERN_NONE)
            continue;
        attempt = try_thread(search, id);
        struct system_call call = tracee_system_call(&search->thread->registers);
        if (wanted == WAITING && call.result == RESTART_UNLESS_HANDLED)
            intern_add(&search->useless_waits, &glimpse, sizeof glimpse);
    }
    if (threads)
        closedir(threads);
    return attempt;
}

static bool give_up(const struct search *search)
{
    static const char *const reasons[] = {
        [STACK_SAFE] =
            "its threads stayed blocked in a write or a long read, on a lock or in the kernel",
        [STACK_BUSY] = "its threads were always inside libc, the loader or the allocator",
        [STACK_IN_HANDLER] = "its threads were always in a signal handler",
        [STACK_UNREADABLE] = "its threads were always in code without unwind tables",
        [STACK_IN_ODD_MODE] =
            "its threads have a guarded control stack, SME state or vectors of over 512 bits",
        [STACK_SMALL] = "no thread has a guarded stack with 64 KiB to spare",
    };
    size_t usual = STACK_SAFE;
    for (size_t i = STACK_BUSY; i <= STACK_SMALL; i++)
        usual = search->verdicts[i] > search->verdicts[usual] ? i : usual;
    return error_set(search->error,
                     "there was no safe moment, because %s. Nothing was changed; try again, or "
                     "raise --patience",
                     search->target->libc ? reasons[usual] : "it has not loaded glibc");
}

/* Where stopping a running thread can end a call for good, we first hope for one that waits. */
static bool run(struct search *search, int cancel)
{
    int64_t hope_ns = (search->deadline_ns - clock_monotonic()) / 2;
    hope_ns = hope_ns < WAITING_FIRST_NS ? hope_ns : WAITING_FIRST_NS;
    for (int64_t start_ns = clock_monotonic(), examined_ns = start_ns;;) {
        enum attempt attempt = try_threads(search, WAITING);
        if (attempt == ATTEMPT_FAILED && clock_monotonic() - start_ns >= hope_ns)
            attempt = try_threads(search, RUNNING);
        if (attempt != ATTEMPT_FAILED)
            return attempt == ATTEMPT_HOLDS;
        int64_t now_ns = clock_monotonic();
        if (now_ns >= search->deadline_ns)
            return give_up(search);
        /* The clock's last digits keep us out of step with the program's loops. */
        struct timespec pause = clock_timespec(now_ns % LONGEST_PAUSE_NS);
        if (ppoll(&(struct pollfd){.fd = cancel, .events = POLLIN}, 1, &pause, NULL) > 0)
            return error_set(search->error, "interrupted before a safe moment came");
        if (now_ns - examined_ns < EXAMINE_EVERY_NS)
            continue;
        if (!target_examine(search->target, search->error))
            return false;
        if (examined_ns == start_ns) /* the first look may have lacked a new library or stack */
            intern_clear(&search->useless_waits);
        examined_ns = clock_monotonic();
    }
}

bool safe_moment_find(struct target *target, int64_t deadline_ns, int cancel,
                      struct held_thread *thread, struct error *error)
{
    struct search search = {target, thread, error, .deadline_ns = deadline_ns};
    bool found = run(&search, cancel);
    intern_clear(&search.useless_waits);
    return found;
}
