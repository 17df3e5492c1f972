/* The state of a stopped thread. The kernel forgets a system call before the thread stops, and has
 * by then either set it up to be made again, or put its result in place of its first argument. */
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "agent/attach/first_argument_arm64.h"
#include "agent/attach/remote.h"
#include "agent/attach/tracee.h"

enum { NO_CALL = -1, DIRECTION = 7, LINE_SP = 7, LINE_PC = 8 };

static uint64_t status_number(pid_t thread, const char *key, int base)
{
    char status[8192];
    remote_file(remote_path(thread, "status"), status, sizeof status);
    return strtoull(remote_field(status, key), NULL, base);
}

static uint64_t count_sleeps(pid_t thread)
{
    return status_number(thread, "voluntary_ctxt_switches", 10);
}

/* Threads that we have let go to make a call again. They count as running until they sleep. */
static struct arm64_sighting *released(pid_t thread)
{
    static struct arm64_sighting latest[64];
    return &latest[(size_t)thread % (sizeof latest / sizeof *latest)];
}

static struct arm64_sighting look_at(pid_t thread)
{
    struct arm64_sighting sighting = {.sleeps = count_sleeps(thread)};
    char line[256], *at = line;
    remote_file(remote_path(thread, "syscall"), line, sizeof line);
    for (size_t i = 0; i < sizeof sighting.line / sizeof *sighting.line; i++)
        sighting.line[i] = strtoull(at, &at, 0);
    sighting.thread = sighting.line[LINE_PC] ? thread : 0;
    return sighting;
}

void tracee_expect_stop(pid_t thread, tracee_registers *registers)
{
    registers->stop.before = look_at(thread);
    if (!registers->stop.before.thread && released(thread)->thread == thread)
        registers->stop.before = *released(thread);
}

static bool set_number(pid_t thread, long number)
{
    return remote_put_set(thread, NT_ARM_SYSTEM_CALL, &(int){(int)number}, sizeof(int));
}

static bool is_system_call_at(pid_t thread, uintptr_t address)
{
    uint32_t code;
    return remote_read(thread, address, &code, sizeof code) && code == ARM64_SVC;
}

static bool is_restart(long result)
{
    return result >= RESTART_FIRST && result <= RESTART_LAST;
}

static bool was_seen_blocked(const tracee_registers *r)
{
    const uintptr_t *before = r->stop.before.line;
    return before[0] == (uintptr_t)r->number && before[1] == r->first_argument &&
           memcmp(&before[2], &r->user.regs[1], 5 * sizeof *before) == 0 &&
           before[LINE_SP] == r->user.sp && before[LINE_PC] == r->user.pc;
}

/* The result that the kernel has hidden. A call that was not seen blocked may not have begun. */
static long way_to_restart(const tracee_registers *r)
{
    if (r->number == SYS_restart_syscall)
        return RESTART_BY_BLOCK;
    if (!was_seen_blocked(r))
        return RESTART_ALWAYS;
    switch (r->number) {
    case SYS_nanosleep:
        return RESTART_BY_BLOCK;
    case SYS_clock_nanosleep:
        return r->user.regs[1] & TIMER_ABSTIME ? RESTART_UNLESS_HANDLED : RESTART_BY_BLOCK;
    case SYS_futex: {
        int command = (int)r->user.regs[1] & FUTEX_CMD_MASK;
        if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
            return RESTART_ALWAYS;
        return r->user.regs[3] ? RESTART_BY_BLOCK : RESTART_LAST;
    }
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigsuspend:
    case SYS_msgrcv:
    case SYS_msgsnd:
        return RESTART_UNLESS_HANDLED;
    default:
        return RESTART_LAST;
    }
}

static bool has_handler(pid_t thread, int signal)
{
    return signal && status_number(thread, "SigCgt", 16) >> (signal - 1) & 1;
}

static bool brings_own_mask(const tracee_registers *r)
{
    switch (r->number) {
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigsuspend:
        return true;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_uring_enter:
        return r->user.regs[4];
    default:
        return false;
    }
}

/* A fault's handler returns to the fault, and libc's own mean nothing to the program. */
static bool could_run_handler(pid_t thread, bool has_other_mask)
{
    static const int left_out[] = {SIGSEGV, SIGBUS,  SIGFPE,     SIGILL,
                                   SIGTRAP, SIGABRT, __SIGRTMIN, __SIGRTMIN + 1};
    uint64_t handled = status_number(thread, "SigCgt", 16);
    for (size_t i = 0; i < sizeof left_out / sizeof *left_out; i++)
        handled &= ~(UINT64_C(1) << (left_out[i] - 1));
    return has_other_mask ? handled : handled & ~status_number(thread, "SigBlk", 16);
}

static bool looks_cut_short(const tracee_registers *r)
{
    long result = (long)r->user.regs[0];
    return result == -EINTR || ((r->number == SYS_write || r->number == SYS_sendto) && result > 0 &&
                                (size_t)result < r->user.regs[2]);
}

/* Where the code does not tell the first argument, the look before the stop may. But a thread that
 * has slept since, other than in this stop, may have gone on to a like call for another descriptor.
 * The return from a handler looks just like our stop, and then the call was meant to end. */
static void recall_finished_call(pid_t thread, tracee_registers *r)
{
    r->number = (long)r->user.regs[ARM64_NUMBER];
    if (tracee_programs_sp(thread, r) != r->user.sp) {
        r->first_argument = r->user.regs[ARM64_REMAINDERS_FIRST];
        return;
    }
    bool has_copy = first_argument_find_copy(thread, r, &r->first_argument);
    if (!has_copy)
        r->first_argument = r->stop.before.line[1];
    if (was_seen_blocked(r) && count_sleeps(thread) <= r->stop.before.sleeps + 1)
        return;
    if (!could_run_handler(thread, brings_own_mask(r)) &&
        (has_copy || first_argument_deduce(thread, r, &r->first_argument)))
        return;
    r->stop.has_lost_call = looks_cut_short(r);
    r->number = NO_CALL;
    r->first_argument = r->user.regs[0];
}

bool tracee_has_lost_call(const tracee_registers *registers)
{
    return registers->stop.has_lost_call;
}

static void recall_call(pid_t thread, tracee_registers *r, bool was_rewound)
{
    r->number = NO_CALL;
    if (is_system_call_at(thread, r->user.pc)) {
        r->number = (long)r->user.regs[ARM64_NUMBER];
        r->user.pc += ARM64_INSTRUCTION;
        r->user.regs[0] = (uintptr_t)(was_rewound ? RESTART_UNLESS_HANDLED : way_to_restart(r));
        r->stop.is_rewound = was_rewound;
    } else if (is_system_call_at(thread, r->user.pc - ARM64_INSTRUCTION)) {
        recall_finished_call(thread, r);
    }
}

/* As the call would have ended without us. */
static bool end_by_signal(pid_t thread, tracee_registers *r)
{
    tracee_registers ended = *r;
    ended.number = NO_CALL;
    if (r->stop.is_rewound)
        ended.user.regs[0] = (uintptr_t)-EINTR;
    return tracee_set_registers(thread, r, &ended);
}

bool tracee_get_registers(pid_t thread, tracee_registers *r, bool is_at_system_call, int signal)
{
    uintptr_t rewound_to = r->stop.is_rewound ? r->user.pc - ARM64_INSTRUCTION : 0;
    int number;
    if (!remote_get_set(thread, NT_PRSTATUS, &r->user, sizeof r->user) ||
        !remote_get_set(thread, NT_ARM_TLS, &r->thread_pointer, sizeof r->thread_pointer) ||
        !remote_get_set(thread, NT_ARM_SYSTEM_CALL, &number, sizeof number))
        return false;
    r->number = number;
    r->first_argument = r->user.regs[0];
    r->stop.is_at_system_call = is_at_system_call;
    r->stop.is_entering = is_at_system_call && !r->user.regs[DIRECTION];
    r->stop.is_rewound = r->stop.has_lost_call = false;
    if (r->stop.is_entering)
        r->user.regs[0] = (uintptr_t)-ENOSYS;
    if (!is_at_system_call)
        recall_call(thread, r, r->user.pc == rewound_to);
    r->stop.before = (struct arm64_sighting){0};
    bool kernel_restarts = !r->stop.is_rewound && is_restart((long)r->user.regs[0]);
    return r->number < 0 || kernel_restarts || !has_handler(thread, signal) ||
           end_by_signal(thread, r);
}

/* Between the two changes the thread may be left alone, so it never has the result of an
 * interrupted call without that call's number. */
bool tracee_set_registers(pid_t thread, tracee_registers *r, const tracee_registers *wanted)
{
    struct tracee_stop stop = r->stop;
    struct user_regs_struct user = wanted->user;
    bool is_in_call = wanted->number >= 0;
    bool rewinds = is_in_call && !stop.is_at_system_call && is_restart((long)user.regs[0]);
    if (rewinds || (is_in_call && stop.is_entering))
        user.regs[0] = wanted->first_argument;
    if (rewinds)
        user.pc -= ARM64_INSTRUCTION;
    stop.is_rewound = rewinds && (stop.is_rewound || !is_restart((long)r->user.regs[0]));
    *r = *wanted;
    r->stop = stop;
    return (!stop.is_at_system_call || !is_in_call || set_number(thread, r->number)) &&
           remote_put_set(thread, NT_PRSTATUS, &user, sizeof user) &&
           (!stop.is_at_system_call || is_in_call || set_number(thread, NO_CALL));
}

/* The kernel would run a handler and then make the call that we have set up, which is wrong for a
 * signal that came while we held the thread. */
void tracee_expect_release(pid_t thread, tracee_registers *r)
{
    if (!r->stop.is_rewound)
        return;
    const unsigned long long *x = r->user.regs;
    *released(thread) = (struct arm64_sighting){thread,
                                                count_sleeps(thread) + 1,
                                                {(uintptr_t)r->number, r->first_argument, x[1],
                                                 x[2], x[3], x[4], x[5], r->user.sp, r->user.pc}};
    uint64_t handled = status_number(thread, "SigCgt", 16) & ~status_number(thread, "SigBlk", 16);
    if (handled & (status_number(thread, "SigPnd", 16) | status_number(thread, "ShdPnd", 16)))
        end_by_signal(thread, r);
}

/* After an earlier stop, a timed wait goes on as restart_syscall, whose state does not survive a
 * return from a signal. The code just before it tells which wait it was. */
static long number_to_repeat(pid_t id, const tracee_registers *registers)
{
    static const uint32_t waits[] = {SYS_nanosleep, SYS_clock_nanosleep, SYS_futex};
    uint32_t code[12];
    if (registers->number != SYS_restart_syscall ||
        !remote_read(id, registers->user.pc - sizeof code, code, sizeof code))
        return registers->number;
    for (size_t at = sizeof code / sizeof *code; at-- > 0;) {
        for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
            if (code[at] == ARM64_MOV_TO_X8(waits[i]))
                return waits[i];
        }
    }
    return SYS_restart_syscall;
}

tracee_registers tracee_resumable(pid_t id, const tracee_registers *registers)
{
    tracee_registers resumable = *registers;
    if (registers->number >= 0 && is_restart((long)registers->user.regs[0])) {
        resumable.user.regs[0] = registers->first_argument;
        resumable.user.regs[ARM64_NUMBER] = (uintptr_t)number_to_repeat(id, registers);
        resumable.user.pc -= ARM64_INSTRUCTION;
    }
    resumable.number = NO_CALL;
    return resumable;
}
