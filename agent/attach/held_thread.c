#include "agent/attach/held_thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/attach/cut_calls.h"
#include "base/clock.h"
#include "base/log.h"

/* Long, since what a stop has cut short can be mended only once the thread has got there. */
#define STOP_PATIENCE_NS (30 * NS_PER_SECOND)

/* Collecting a stop clears its signal. So a stop for a signal is only looked at, and the kernel
 * still delivers the signal if we die before passing it on. */
static bool has_changed(pid_t id, siginfo_t *change)
{
    *change = (siginfo_t){0};
    if (waitid(P_PID, (id_t)id, change, WEXITED | WSTOPPED | __WALL | WNOHANG | WNOWAIT) != 0)
        return true;
    bool holds_signal = change->si_code == CLD_TRAPPED && change->si_status < NSIG;
    if (change->si_pid && !holds_signal)
        waitpid(id, NULL, __WALL | WNOHANG);
    return change->si_pid;
}

static bool await_change(pid_t id, siginfo_t *change, int64_t deadline_ns)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (!has_changed(id, change)) {
        int64_t left_ns = deadline_ns - clock_monotonic();
        if (left_ns <= 0)
            return false;
        struct timespec left = clock_timespec(left_ns);
        sigtimedwait(&child, NULL, &left);
    }
    return true;
}

static enum thread_stop await_stop(struct held_thread *thread, int64_t deadline_ns)
{
    siginfo_t change;
    thread->signal = 0;
    if (!await_change(thread->id, &change, deadline_ns))
        return STOP_TIMEOUT;
    int event = change.si_status >> 8, signal = change.si_status & 0xff;
    bool is_at_system_call = signal == (SIGTRAP | 0x80);
    int due = is_at_system_call || event == PTRACE_EVENT_STOP ? 0 : signal;
    if (change.si_code != CLD_TRAPPED ||
        !tracee_get_registers(thread->id, &thread->registers, is_at_system_call, due)) {
        errno = ESRCH;
        return STOP_GONE;
    }
    thread->signal = due;
    if (is_at_system_call)
        return STOP_SYSTEM_CALL;
    if (!due && signal != SIGTRAP)
        return STOP_SIGNAL;
    /* Our stop ends some waits with EINTR. So does a signal that is ignored, while we trace. */
    tracee_registers mended = thread->registers;
    if (cut_calls_resume_wait(&mended))
        held_thread_set_registers(thread, &mended);
    return thread->signal ? STOP_SIGNAL : STOP_ASKED;
}

enum thread_stop held_thread_interrupt(struct held_thread *thread)
{
    ptrace(PTRACE_INTERRUPT, thread->id, NULL, NULL);
    return await_stop(thread, clock_monotonic() + STOP_PATIENCE_NS);
}

enum thread_stop held_thread_seize(struct held_thread *thread, pid_t id)
{
    *thread = (struct held_thread){.id = id, .since_ns = clock_monotonic()};
    if (ptrace(PTRACE_SEIZE, id, NULL, (void *)PTRACE_O_TRACESYSGOOD) != 0)
        return STOP_GONE;
    tracee_expect_stop(id, &thread->registers);
    enum thread_stop stop = held_thread_interrupt(thread);
    if (stop == STOP_ASKED && tracee_has_lost_call(&thread->registers))
        log_warn("thread %d was stopped just as it made a system call, which may have ended early, "
                 "as if by a signal",
                 id);
    return stop;
}

/* The kernel stops the thread again when we let it go, if its process has been stopped. */
enum thread_stop held_thread_run(struct held_thread *thread, int64_t deadline_ns)
{
    enum thread_stop stop;
    do {
        ptrace(PTRACE_SYSCALL, thread->id, NULL, (void *)(uintptr_t)thread->signal);
        stop = await_stop(thread, deadline_ns);
    } while (stop == STOP_SIGNAL || stop == STOP_ASKED);
    return stop;
}

void held_thread_free(struct held_thread *thread)
{
    ptrace(PTRACE_CONT, thread->id, NULL, (void *)(uintptr_t)thread->signal);
}

enum thread_stop held_thread_watch(struct held_thread *thread, int64_t deadline_ns)
{
    enum thread_stop stop;
    while ((stop = await_stop(thread, deadline_ns)) != STOP_TIMEOUT && stop != STOP_GONE)
        held_thread_free(thread);
    return stop;
}

enum thread_stop held_thread_settle(struct held_thread *thread)
{
    ptrace(PTRACE_INTERRUPT, thread->id, NULL, NULL);
    held_thread_free(thread);
    return await_stop(thread, clock_monotonic() + STOP_PATIENCE_NS);
}

bool held_thread_set_registers(struct held_thread *thread, const tracee_registers *registers)
{
    return tracee_set_registers(thread->id, &thread->registers, registers);
}

void held_thread_release(struct held_thread *thread)
{
    tracee_expect_release(thread->id, &thread->registers);
    ptrace(PTRACE_DETACH, thread->id, NULL, (void *)(uintptr_t)thread->signal);
}
