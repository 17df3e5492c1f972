/* Walks from every instruction, by the processor's trap flag. */
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <time.h>
#include <ucontext.h>
#include <wchar.h>

#include "tests/unwind/oracle.h"

enum { TRAP_FLAG = 0x100 };

static struct {
    unsigned steps, in_vdso, in_loader, wrong;
    struct views first_wrong;
    bool has_tables; /* else libgcc cannot judge, and the stack must end as `caller` does */
    struct trace caller;
    volatile bool done;
} run;

static bool is_right(struct views *views, uintptr_t pc)
{
    const struct trace *ours = &views->ours;
    if (!run.has_tables)
        return ours->count >= run.caller.count &&
               memcmp(ours->frames + ours->count - (run.caller.count - 1), run.caller.frames + 1,
                      (run.caller.count - 1) * 8) == 0;
    oracle_walk(&views->libgcc);
    return oracle_agrees(views) && views->libgcc.frames[views->libgcc.count - ours->count] == pc;
}

static void on_step(int number, siginfo_t *info, void *argument)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)argument)->uc_mcontext.gregs;
    if (run.done) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    registers[REG_EFL] |= TRAP_FLAG;
    static struct views views;
    static struct trace through_handler;
    views.ours.count = unwind_signal(argument, views.ours.frames, FRAME_MAX_DEPTH);
    through_handler.count = unwind_here(through_handler.frames, FRAME_MAX_DEPTH);
    bool same_both_ways =
        through_handler.count == views.ours.count + 2 &&
        memcmp(through_handler.frames + 2, views.ours.frames, views.ours.count * 8) == 0;
    if ((!is_right(&views, (uintptr_t)registers[REG_RIP]) || !same_both_ways) && !run.wrong++)
        run.first_wrong = views;
    const struct module_description *leaf = unwind_module(frame_module(views.ours.frames[0]));
    run.in_vdso += leaf && strcmp(leaf->path, "[vdso]") == 0;
    run.in_loader += leaf && strstr(leaf->path, "/ld-");
    run.steps++;
}

FRAME static void step_through(void (*function)(void), bool has_tables)
{
    memset(&run, 0, sizeof run);
    run.has_tables = has_tables;
    run.caller.count = unwind_here(run.caller.frames, FRAME_MAX_DEPTH);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3" ::: "memory");
    function();
    run.done = true;
    if (run.wrong)
        oracle_assert_agrees(&run.first_wrong);
    require(!run.wrong, "%u of %u steps wrong, first at %lx", run.wrong, run.steps,
            run.first_wrong.ours.frames[0]);
    assert_true(run.steps > 5);
}

FRAME static void use(void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
}

static volatile size_t variable_size = 100;

FRAME static void realigned_with_variable_size(void)
{
    _Alignas(128) char aligned[128];
    use(aligned);
    use(__builtin_alloca(variable_size));
    NO_TAIL_CALL();
}

FRAME static void large(void)
{
    char pages[100000];
    use(pages);
    realigned_with_variable_size();
    NO_TAIL_CALL();
}

static void odd_frames(void)
{
    _Alignas(64) char aligned[64];
    use(aligned);
    large();
    NO_TAIL_CALL();
}

static void large_and_realigned_frames_are_right_at_every_instruction(void **state)
{
    (void)state;
    step_through(odd_frames, true);
}

static void call_unbound(void)
{
    static wchar_t text[] = L"12";
    use(text);
    variable_size = (size_t)wcstol(text, NULL, 10);
}

static void the_plt_and_lazy_binding_are_right_at_every_instruction(void **state)
{
    (void)state;
    step_through(call_unbound, true);
    assert_true(run.in_loader > 100);
}

static void read_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    use(&now);
}

static void the_vdso_is_right_at_every_instruction(void **state)
{
    (void)state;
    if (!getauxval(AT_SYSINFO_EHDR))
        skip();
    step_through(read_clock, true);
    assert_true(run.in_vdso > 5);
}

static void format_and_allocate(void)
{
    char *text;
    if (asprintf(&text, "%s %d %g", "text", 42, 1.5) > 0)
        free(text);
}

static void libc_is_right_at_every_instruction(void **state)
{
    (void)state;
    step_through(format_and_allocate, true);
    assert_true(run.steps > 1000);
}

void without_tables(void);
__asm__(".pushsection .text\n"
        "without_tables:\nendbr64\npush %rbp\nmov %rsp, %rbp\nsub $32, %rsp\n"
        "call inner_without_tables\nleave\nret\n"
        "inner_without_tables:\npush %rbp\nmov %rsp, %rbp\nnop\npop %rbp\nret\n"
        ".popsection");

static void assembly_with_a_frame_pointer_is_right_at_every_instruction(void **state)
{
    (void)state;
    step_through(without_tables, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_and_realigned_frames_are_right_at_every_instruction),
        cmocka_unit_test(the_plt_and_lazy_binding_are_right_at_every_instruction),
        cmocka_unit_test(the_vdso_is_right_at_every_instruction),
        cmocka_unit_test(libc_is_right_at_every_instruction),
        cmocka_unit_test(assembly_with_a_frame_pointer_is_right_at_every_instruction),
    };
    return cmocka_run_group_tests(tests, oracle_prepare, NULL);
}
