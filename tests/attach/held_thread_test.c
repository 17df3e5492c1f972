/* What becomes of a held thread when its tracer dies, or its call would have ended meanwhile. */
#include "agent/attach/held_thread.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/attach/safe_moment.h"
#include "tests/attach/attaching.h"

/* Its target ends by the signal, or else with status 0 once the tracer has gone. */
static void trace_until_signal_and_die(void)
{
    int ends[2];
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child, NULL);
    signal(SIGUSR1, SIG_DFL);
    pid_t target = pipe(ends) == 0 ? fork() : -1;
    if (target == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
    struct held_thread thread;
    if (target < 0 || held_thread_seize(&thread, target) != STOP_ASKED)
        _exit(1);
    kill(target, SIGUSR1);
    held_thread_free(&thread);
    siginfo_t stop;
    waitid(P_PID, (id_t)target, &stop, WSTOPPED | WNOWAIT);
    if (held_thread_interrupt(&thread) == STOP_SIGNAL && thread.signal == SIGUSR1)
        raise(SIGKILL);
    _exit(2);
}

static void a_signal_that_the_tracer_had_yet_to_pass_on_still_arrives(void **state)
{
    (void)state;
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t tracer = fork();
    if (tracer == 0)
        trace_until_signal_and_die();
    int status;
    assert_int_equal(waitpid(tracer, &status, 0), tracer);
    assert_int_equal(status, SIGKILL);
    assert_true(wait(&status) > 0);
    assert_int_equal(status, SIGUSR1);
}

static void block_news_of_children(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
}

static void a_transfer_that_ends_meanwhile_is_not_drawn_out(void **state)
{
    block_news_of_children();
    struct child subject = subject_start(STRINGS(TEST_PROGRAM("attach_endings"), *state), NULL);
    subject_await_sleep(&subject);
    struct target target = {.pid = subject.pid};
    struct held_thread thread;
    struct error error;
    require(target_examine(&target, &error), "%s", error.message);
    assert_int_equal(held_thread_seize(&thread, subject.pid), STOP_ASKED);
    subject_order(&subject, "");
    safe_moment_mend_transfer(&target, &thread);
    held_thread_release(&thread);
    child_await_text(subject.out_path, "returned");
    subject_finish(&subject, 0);
    if (strstr(subject.out, "skipped"))
        skip();
}

/* The kernel itself would not make this call again. */
static void a_wait_goes_on_after_a_stop_with_no_visit(void **state)
{
    (void)state;
    block_news_of_children();
    struct child subject = subject_start(STRINGS(TEST_PROGRAM("attach_waits"), "epoll_wait"), NULL);
    for (int stop = 0; stop < 2; stop++) {
        struct held_thread thread;
        subject_await_sleep(&subject);
        assert_int_equal(held_thread_seize(&thread, subject.pid), STOP_ASKED);
        held_thread_release(&thread);
    }
    subject_await_sleep(&subject);
    subject_finish(&subject, SIGTERM);
}

/* The look before the stop finds it running, as when it enters its call at that very moment. */
static void a_call_that_begins_at_the_stop_goes_on_or_is_told(void **state)
{
    block_news_of_children();
    struct child subject = subject_start(STRINGS(TEST_PROGRAM("attach_late_calls"), *state), NULL);
    struct target target = {.pid = subject.pid};
    struct held_thread thread = {.id = subject.pid};
    struct error error;
    require(target_examine(&target, &error), "%s", error.message);
    assert_int_equal(ptrace(PTRACE_SEIZE, subject.pid, NULL, (void *)PTRACE_O_TRACESYSGOOD), 0);
    tracee_expect_stop(subject.pid, &thread.registers);
    subject_order(&subject, "");
    subject_await_sleep(&subject);
    assert_int_equal(held_thread_interrupt(&thread), STOP_ASKED);
    bool is_lost = tracee_has_lost_call(&thread.registers);
    assert_int_equal(is_lost, TRACEE_HIDES_FIRST_ARGUMENT && strcmp(*state, "bare_write") == 0);
    safe_moment_mend_transfer(&target, &thread);
    held_thread_release(&thread);
    if (!is_lost)
        subject_await_sleep(&subject);
    child_wait(&subject);
    require(subject.status == is_lost, "it ended with %d: %s", subject.status, subject.err);
}

#define late(call)                                                                               \
    {                                                                                            \
        "late " call, a_call_that_begins_at_the_stop_goes_on_or_is_told, .initial_state = (call) \
    }
#define ending(way)                                                                  \
    {                                                                                \
        way, a_transfer_that_ends_meanwhile_is_not_drawn_out, .initial_state = (way) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_that_the_tracer_had_yet_to_pass_on_still_arrives),
        cmocka_unit_test(a_wait_goes_on_after_a_stop_with_no_visit),
        late("bare_wait"),
        late("bare_write"),
        late("wait"),
        late("write"),
        ending("signal"),
        ending("hang_up"),
        ending("reset"),
        ending("ring_timeout"),
        ending("datagram_error"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
