#include <alloca.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "instrument/unwind/guest.h"
#include "tests/support/processor.h"
#include "tests/support/scratch.h"
#include "tests/unwind/oracle.h"

static struct views views;

static void capture(void)
{
    oracle_capture(&views);
    NO_TAIL_CALL();
}

FRAME static void descend(int depth, void (*leaf)(void))
{
    if (depth)
        descend(depth - 1, leaf);
    else
        leaf();
    NO_TAIL_CALL();
}

static void cold_and_warm_walks_match_libgcc(void **state)
{
    (void)state;
    for (int round = 0; round < 3; round++) {
        descend(600, capture);
        assert_true(views.ours.count > 600);
        oracle_assert_agrees(&views);
    }
}

static void a_deep_stack_keeps_its_leaf_and_is_marked(void **state)
{
    (void)state;
    struct trace whole = {0}, cut;
    /* Volatile, so that the compiler makes one call site of it. */
    for (volatile size_t capacity = FRAME_MAX_DEPTH; capacity >= 2; capacity--) {
        memset(&cut, 0, sizeof cut);
        cut.count = unwind_here(cut.frames, capacity);
        if (!whole.count)
            whole = cut;
        assert_int_equal(cut.count, capacity < whole.count ? capacity : whole.count);
        assert_memory_equal(cut.frames, whole.frames, (cut.count - 1) * sizeof *cut.frames);
        assert_int_equal(trace_last(&cut),
                         capacity < whole.count ? FRAME_TRUNCATED : trace_last(&whole));
        assert_true(capacity == FRAME_MAX_DEPTH || cut.frames[capacity] == 0);
    }
    assert_true(trace_is_whole(&whole));
}

static int compare_and_capture(const void *left, const void *right)
{
    capture();
    return *(const int *)left - *(const int *)right;
}

static void *sort(void *unused)
{
    int numbers[] = {3, 1, 2, 5, 4};
    qsort(numbers, 5, sizeof *numbers, compare_and_capture);
    return unused;
}

static void a_thread_is_walked_through_libc_to_its_root(void **state)
{
    (void)state;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, sort, NULL), 0);
    pthread_join(thread, NULL);
    oracle_assert_agrees(&views);
    assert_contains(unwind_module(frame_module(trace_last(&views.ours)))->path, "/libc.so");
}

static void nesting_handler(int number)
{
    if (number == SIGUSR1)
        raise(SIGUSR2);
    else
        capture();
    NO_TAIL_CALL();
}

static void nested_handlers_are_walked_on_either_stack(void **state)
{
    (void)state;
    static char alternate[256 << 10];
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, &old);
    for (int on_stack = 0; on_stack < 4; on_stack++) {
        struct sigaction action = {.sa_handler = nesting_handler};
        action.sa_flags = on_stack & 1 ? SA_ONSTACK : 0;
        sigaction(SIGUSR1, &action, NULL);
        action.sa_flags = on_stack & 2 ? SA_ONSTACK : 0;
        sigaction(SIGUSR2, &action, NULL);
        views.ours.count = 0;
        raise(SIGUSR1);
        oracle_assert_agrees(&views);
    }
    sigaltstack(&old, NULL);
}

/* This program as a host, with one run. */
static struct {
    uintptr_t record;
    int runs, runs_at_call;
} hosted;

static enum guest_state begin_hosted(struct guest *guest)
{
    guest->record = hosted.record;
    return GUEST_HAS_RUN;
}

static enum guest_state take_hosted_run(struct guest *guest, uint64_t **next, const uint64_t *end)
{
    (void)next, (void)end;
    hosted.runs++;
    hosted.runs_at_call += guest->is_at_call;
    return GUEST_DONE;
}

FRAME static void walk_hosted(int number)
{
    (void)number;
    struct guest guest = {
        .host = (uintptr_t)begin_hosted, .begin = begin_hosted, .take_run = take_hosted_run};
    unwind_here_with_guest(views.ours.frames, FRAME_MAX_DEPTH, &guest);
    NO_TAIL_CALL();
}

static void call_walk(void)
{
    walk_hosted(0);
    NO_TAIL_CALL();
}

static void raise_walk(void)
{
    raise(SIGUSR1);
}

FRAME static bool run_is_at_call(void (*reach_walk)(void))
{
    hosted.record = (uintptr_t)__builtin_frame_address(0);
    hosted.runs = hosted.runs_at_call = 0;
    reach_walk();
    assert_true(hosted.runs > 0);
    return hosted.runs_at_call > 0;
}

static void a_guest_under_a_handler_is_not_at_a_call(void **state)
{
    (void)state;
    assert_true(run_is_at_call(call_walk));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = walk_hosted}, NULL);
    assert_false(run_is_at_call(raise_walk));

    /* Above the record, so that the run seems due before the walk has met the signal. */
    enum { SIZE = 256 << 10 };
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = alloca(SIZE), .ss_size = SIZE}, &old);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = walk_hosted, .sa_flags = SA_ONSTACK},
              NULL);
    bool is_at_call = run_is_at_call(raise_walk);
    sigaltstack(&old, NULL);
    assert_false(is_at_call);
}

static void a_guest_beyond_the_walk_is_not_at_a_call(void **state)
{
    (void)state;
    hosted.record = UINTPTR_MAX - 1;
    hosted.runs = hosted.runs_at_call = 0;
    walk_hosted(0);
    assert_true(hosted.runs > 0);
    assert_int_equal(hosted.runs_at_call, 0);
}

static void walk_ours(void)
{
    views.ours.count = unwind_here(views.ours.frames, FRAME_MAX_DEPTH);
}

static void fiber(void)
{
    descend(5, walk_ours);
    NO_TAIL_CALL();
}

static void a_fiber_is_walked_to_its_root_in_little_stack(void **state)
{
    (void)state;
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
    skip(); /* its frames are several times as large */
#endif
#endif
    enum { SIZE = 16 << 10, PAINT = 0x5a };
    static char stack[SIZE];
    static ucontext_t outside, inside;
    memset(stack, PAINT, SIZE);
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    inside.uc_link = &outside;
    makecontext(&inside, fiber, 0);
    swapcontext(&outside, &inside);
    assert_int_equal(views.ours.count, 1 + 6 + 1 + 1);
    assert_true(trace_is_whole(&views.ours));
    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
#ifdef __OPTIMIZE__
    assert_in_range(SIZE - untouched, 1, ON_PROCESSOR(1024, 1280));
#endif
}

static void a_walk_keeps_errno_and_the_signal_mask(void **state)
{
    (void)state;
    sigset_t before = {0}, after = {0};
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    errno = EDOM;
    descend(1, walk_ours);
    assert_int_equal(errno, EDOM);
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    assert_memory_equal(&before, &after, sizeof(uint64_t));
}

static void generated_code_keeps_its_addresses_in_a_whole_stack(void **state)
{
    (void)state;
#ifdef __x86_64__
    /* push %rbp; mov %rsp,%rbp; dec %edi; js 1f; call <itself>; jmp 2f; 1: call *%rsi; 2: leave;
     * ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xcf\x78\x07\xe8\xf3\xff\xff\xff\xeb\x02"
                               "\xff\xd6\xc9\xc3";
#else
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; subs w0, w0, #1; b.mi 1f; bl <itself>; b 2f;
     * 1: blr x1; 2: ldp x29, x30, [sp], #16; ret */
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0x71000400, 0x54000064, 0x97fffffc,
                                    0x14000002, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *entry = memcpy(page + 64, code, sizeof code);
    assert_int_equal(mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
    struct trace direct;
    direct.count = unwind_here(direct.frames, FRAME_MAX_DEPTH);
    ((void (*)(int, void (*)(void)))entry)(20, walk_ours);
    munmap(page, 4096);
    assert_int_equal(views.ours.count, direct.count + 22);
    assert_int_equal(views.ours.frames[1],
                     frame_of_generated((uintptr_t)entry + ON_PROCESSOR(16, 27)));
    for (size_t i = 2; i < 22; i++)
        assert_int_equal(views.ours.frames[i],
                         frame_of_generated((uintptr_t)entry + ON_PROCESSOR(12, 19)));
    assert_memory_equal(views.ours.frames + 23, direct.frames + 1, (direct.count - 1) * 8);
}

/* Waits in a read with no frame pointer in the way, whatever the compiler's options. */
void wait_in_read(int descriptor);
#ifdef __x86_64__
__asm__(".pushsection .text\n"
        "wait_in_read:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
        "push %rbx\n.cfi_def_cfa_offset 24\n.cfi_offset %rbx, -24\n"
        "push %rax\n.cfi_def_cfa_offset 32\n"
        "call wait_keeping_registers\n"
        "add $24, %rsp\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n"
        "wait_keeping_registers:\n.cfi_startproc\n"
        "lea -8(%rsp), %rsi\nmov $1, %edx\nxor %eax, %eax\nsyscall\nret\n.cfi_endproc\n"
        "wait_with_frame_pointer:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
        "test %edi, %edi\njs 1f\nmov $32, %eax\nsub %rax, %rsp\n1:\n" /* an alloca, on one way */
        "call wait_keeping_registers\n"
        "leave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n"
        /* As a libc with frame pointers waits. */
        "wait_in_fixed_frame:\n.cfi_startproc\n"
        "test %edi, %edi\njns 1f\nret\n1:\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
        "push %rbx\n.cfi_offset %rbx, -24\nsub $40, %rsp\n"
        "mov %rsp, %rsi\nmov $1, %edx\nxor %eax, %eax\nsyscall\n"
        "leave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n"
        /* As -fstack-clash-protection makes room for a large array. That is full of what an
         * earlier call might have left. */
        "wait_in_probed_frame:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
        "lea -0x5000(%rsp), %r11\n"
        "1: sub $0x1000, %rsp\norq $0, (%rsp)\ncmp %r11, %rsp\njne 1b\n"
        "mov 8(%rbp), %rax\nmov %rax, 0x1008(%rsp)\n"
        "mov %rsp, %rsi\nmov $1, %edx\nxor %eax, %eax\nsyscall\n"
        "leave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n"
        ".popsection");
#else
#define RECORD(size)                                                  \
    "stp x29, x30, [sp, #-" size "]!\n.cfi_def_cfa_offset " size "\n" \
    ".cfi_rel_offset x29, 0\n.cfi_rel_offset x30, 8\nmov x29, sp\n"
#define LEAVE(size) "mov sp, x29\nldp x29, x30, [sp], #" size "\nret\n.cfi_endproc\n"
#define READ "sub x1, sp, #16\nmov x2, #1\nmov x8, #63\nsvc #0\n"
/* clang-format off */
__asm__(".pushsection .text\n"
        ".globl wait_in_read, wait_with_frame_pointer, wait_in_fixed_frame\n"
        ".globl wait_in_probed_frame\n"
        "wait_in_read:\n.cfi_startproc\nhint #34\n" RECORD("48")
        "bl wait_keeping_registers\n" LEAVE("48")
        "wait_keeping_registers:\n.cfi_startproc\n" READ "ret\n.cfi_endproc\n"
        "wait_with_frame_pointer:\n.cfi_startproc\nhint #34\n" RECORD("16")
        ".cfi_def_cfa_register x29\n"
        "tbnz w0, #31, 1f\nmov x1, #32\nsub sp, sp, x1\n1:\n"
        "bl wait_under_link_register\n" LEAVE("16")
        "wait_under_link_register:\n.cfi_startproc\n"
        "str x30, [sp, #-16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x30, -16\n" READ
        "ldr x30, [sp], #16\nret\n.cfi_endproc\n"
        "wait_in_fixed_frame:\n.cfi_startproc\nhint #34\n"
        "tbz w0, #31, 1f\nret\n1:\n" RECORD("32")
        ".cfi_def_cfa_register x29\nsub sp, sp, #48\n" READ LEAVE("32")
        "wait_in_probed_frame:\n.cfi_startproc\nhint #34\n" RECORD("16")
        ".cfi_def_cfa_register x29\nsub x12, sp, #5, lsl #12\n"
        "1: sub sp, sp, #1, lsl #12\nstr xzr, [sp]\ncmp sp, x12\nb.ne 1b\n"
        "str x30, [sp, #0x1008]\n" READ LEAVE("16")
        ".popsection");
/* clang-format on */
#endif
void wait_with_frame_pointer(int descriptor);
void wait_in_probed_frame(int descriptor);
void wait_in_fixed_frame(int descriptor);

static struct {
    void (*wait)(int);
    int pipe[2];
    _Atomic pid_t id;
    struct trace own;
} sleeper;

static void sleep_at_leaf(void)
{
    sleeper.own.count = unwind_here(sleeper.own.frames, FRAME_MAX_DEPTH);
    sleeper.id = gettid();
    sleeper.wait(sleeper.pipe[0]);
    NO_TAIL_CALL();
}

static void *run_sleeper(void *unused)
{
    descend(400, sleep_at_leaf);
    return unused;
}

static void walk_sleeper(void (*wait)(int), struct trace *trace)
{
    sleeper.wait = wait;
    sleeper.id = 0;
    pthread_t thread;
    assert_int_equal(pipe(sleeper.pipe), 0);
    assert_int_equal(pthread_create(&thread, NULL, run_sleeper, NULL), 0);
    while (!sleeper.id)
        usleep(1000);
    char line[256] = "", *rest;
    while (strtol(line, &rest, 10) != SYS_read || rest == line) {
        usleep(1000);
        FILE *file = fopen(scratch_text("/proc/self/task/%d/syscall", sleeper.id), "re");
        require(file && fgets(line, sizeof line, file), "cannot read the thread's state");
        fclose(file);
    }
    char *pc = strrchr(line, ' ');
    *pc++ = '\0';
    trace->count = unwind_blocked(strtoul(pc, NULL, 16), strtoul(strrchr(line, ' '), NULL, 16),
                                  trace->frames, FRAME_MAX_DEPTH);
    close(sleeper.pipe[1]);
    pthread_join(thread, NULL);
    close(sleeper.pipe[0]);
}

static void a_blocked_thread_is_walked_from_another(void **state)
{
    (void)state;
    struct trace trace;
    walk_sleeper(wait_in_read, &trace);
    assert_true(trace_is_whole(&trace));
    assert_int_equal(trace.count, sleeper.own.count + 2);
    assert_memory_equal(trace.frames + 3, sleeper.own.frames + 1, (sleeper.own.count - 1) * 8);
}

static void a_blocked_frame_of_fixed_size_needs_no_frame_pointer(void **state)
{
    (void)state;
    struct trace trace;
    walk_sleeper(wait_in_fixed_frame, &trace);
    assert_true(trace_is_whole(&trace));
    assert_int_equal(trace.count, sleeper.own.count + 1);
    assert_memory_equal(trace.frames + 2, sleeper.own.frames + 1, (sleeper.own.count - 1) * 8);
}

static void a_frame_that_grows_in_a_loop_is_not_taken_for_a_smaller_one(void **state)
{
    (void)state;
    struct trace trace;
    walk_sleeper(wait_in_probed_frame, &trace);
    assert_int_equal(trace.count, 2);
    assert_int_equal(trace.frames[1], FRAME_INCOMPLETE);
}

static void a_blocked_walk_does_not_guess_the_frame_pointer(void **state)
{
    (void)state;
    struct trace trace;
    walk_sleeper(wait_with_frame_pointer, &trace);
    assert_int_equal(trace.count, 3);
    assert_int_equal(trace_last(&trace), FRAME_INCOMPLETE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fiber_is_walked_to_its_root_in_little_stack),
        cmocka_unit_test(a_walk_keeps_errno_and_the_signal_mask),
        cmocka_unit_test(cold_and_warm_walks_match_libgcc),
        cmocka_unit_test(a_deep_stack_keeps_its_leaf_and_is_marked),
        cmocka_unit_test(a_thread_is_walked_through_libc_to_its_root),
        cmocka_unit_test(nested_handlers_are_walked_on_either_stack),
        cmocka_unit_test(a_guest_under_a_handler_is_not_at_a_call),
        cmocka_unit_test(a_guest_beyond_the_walk_is_not_at_a_call),
        cmocka_unit_test(generated_code_keeps_its_addresses_in_a_whole_stack),
        cmocka_unit_test(a_blocked_thread_is_walked_from_another),
        cmocka_unit_test(a_blocked_frame_of_fixed_size_needs_no_frame_pointer),
        cmocka_unit_test(a_frame_that_grows_in_a_loop_is_not_taken_for_a_smaller_one),
        cmocka_unit_test(a_blocked_walk_does_not_guess_the_frame_pointer),
    };
    return cmocka_run_group_tests(tests, oracle_prepare, NULL);
}
