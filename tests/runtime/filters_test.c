/* Which of the program's seccomp filters smolder's calls obey, on which thread. */
#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>

#include "instrument/os/own_threads.h"
#include "instrument/os/seccomp_filter.h"
#include "instrument/os/this_thread.h"
#include "tests/support/test.h"

static long result_on_our_thread;

static void forbid(int call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    seccomp_filter_obey(&(struct sock_fprog){4, steps}, false);
}

/* Starting a thread allocates, and a hook may then run an errand. */
static void a_thread_of_the_programs_obeys_while_it_starts_one_of_ours(void **state)
{
    (void)state;
    forbid(SYS_getppid);
    this_thread.excluded = true;
    long result = system_call(SYS_getppid);
    this_thread.excluded = false;
    assert_int_equal(result, -EPERM);
}

static void ask_for_parent(void)
{
    result_on_our_thread = system_call(SYS_getppid);
}

static void our_thread_obeys_what_it_inherits(void **state)
{
    (void)state;
    forbid(SYS_getppid);
    struct own_thread thread = {.name = "obeys", .body = ask_for_parent, .skips_arena = true};
    assert_int_equal(own_thread_start(&thread), 0);
    own_thread_join(&thread);
    assert_int_equal(result_on_our_thread, -EPERM);
}

static bool kills_for_threads(uint32_t with_flag, uint32_t without_flag)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, CLONE_THREAD),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLONE_THREAD, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, with_flag),
        BPF_STMT(BPF_RET | BPF_K, without_flag),
    };
    return seccomp_filter_may_kill(&(struct sock_fprog){5, steps}, (int[]){SYS_clone}, 1);
}

static void a_filter_against_forks_leaves_us_our_threads(void **state)
{
    (void)state;
    assert_false(kills_for_threads(SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP));
    assert_true(kills_for_threads(SECCOMP_RET_TRAP, SECCOMP_RET_ALLOW));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_of_the_programs_obeys_while_it_starts_one_of_ours),
        cmocka_unit_test(our_thread_obeys_what_it_inherits),
        cmocka_unit_test(a_filter_against_forks_leaves_us_our_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
