/* Preloaded into Python. It interrupts threads far more often than a CPU timer can, walks their
 * stacks and checks the names that it gets. See stress.py and oracle.py. It cannot run beside
 * smolder, whose hooks would enter libunwind while this copy of the unwinder holds its locks. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "instrument/os/this_thread.h"
#include "instrument/runtimes/function_table.h"
#include "instrument/runtimes/python.h"
#include "instrument/runtimes/python_arenas.h"
#include "instrument/runtimes/python_stack.h"
#include "instrument/unwind/unwind.h"
#include "tests/support/processor.h"

enum { DEPTH = 257, TEXT_SIZE = 256, USUAL_GAP_NS = 40000, CALLS_IN_GAP = 100 };

EXPORT void walker_join(void);
EXPORT void walker_expect(int number);
EXPORT int walker_count(void);
EXPORT const char *walker_describe(void);
EXPORT void walker_fail(void);

static _Thread_local timer_t timer;
static _Thread_local int expected;
static long longest_gap_ns;
static pthread_key_t ending;
static _Atomic int walks, native_walks, incomplete_walks, made_frames;

struct named {
    char name[TEXT_SIZE], file[TEXT_SIZE];
    uint32_t first_line;
};

static const void *record_at(uint32_t place)
{
    return function_table_bytes() + (size_t)place * FUNCTION_UNIT;
}

static void copy_text(char out[TEXT_SIZE], uint32_t place)
{
    const struct function_text *text = record_at(place);
    *(char *)mempcpy(out, text->bytes, text->size < TEXT_SIZE ? text->size : TEXT_SIZE - 1) = 0;
}

static struct named name_of(uint64_t frame)
{
    const struct function_record *function = record_at(frame_function(frame));
    struct named named = {.first_line = function->first_line};
    copy_text(named.name, function->name);
    copy_text(named.file, function->file);
    return named;
}

void walker_fail(void)
{
    _exit(3);
}

static int number_in(const char *text)
{
    return strncmp(text, "made_", 5) == 0 ? (int)strtol(text + 5, NULL, 10) : -1;
}

static void check(uint64_t frame)
{
    struct named named = name_of(frame);
    int in_name = number_in(named.name), in_file = number_in(named.file);
    if (in_name < 0 && in_file < 0)
        return;
    made_frames++;
    uint32_t line = (uint32_t)expected % 50 + 1;
    if (in_file == expected && (in_name < 0 || (in_name == expected && named.first_line == line &&
                                                frame_line(frame) % line == 0)))
        return;
    dprintf(2, "stale: %s in %s:%u, while made_%d lives\n", named.name, named.file,
            frame_line(frame), expected);
    walker_fail();
}

static void arm(long gap_ns)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = gap_ns}, NULL);
}

static bool is_in_system_call(const ucontext_t *context)
{
    static const char call[] = ON_PROCESSOR("\x0f\x05", "\x01\x00\x00\xd4");
    const size_t size = sizeof call - 1;
    const char *next = (const char *)context->CONTEXT_PC;
    return memcmp(next, call, size) == 0 || memcmp(next - size, call, size) == 0;
}

static void interrupt(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    uint64_t frames[DEPTH];
    size_t depth = python_stack_own(context, frames, DEPTH);
    bool has_python = false;
    for (size_t i = 0; i < depth; i++) {
        if (frame_type(frames[i]) == FRAME_INTERPRETED) {
            has_python = true;
            check(frames[i]);
        }
    }
    if (is_in_system_call(context)) { /* too easy to count */
        arm(12 * longest_gap_ns);
        return;
    }
    if (!python.is_finalizing()) {
        walks++;
        native_walks += !has_python;
        incomplete_walks += frames[depth - 1] == FRAME_INCOMPLETE;
    }
    arm(longest_gap_ns / 4 + (long)(thread_random() % (uint64_t)(longest_gap_ns * 3 / 4)));
}

static void leave(void *unused)
{
    (void)unused;
    timer_delete(timer);
}

void walker_join(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
        abort();
    pthread_setspecific(ending, &timer);
    arm(longest_gap_ns);
}

void walker_expect(int number)
{
    expected = number;
}

int walker_count(void)
{
    return walks;
}

const char *walker_describe(void)
{
    static char text[DEPTH * 3 * TEXT_SIZE];
    uint64_t frames[DEPTH];
    size_t depth = python_stack_own(NULL, frames, DEPTH), length = 0;
    for (size_t i = 0; i < depth; i++) {
        if (frame_type(frames[i]) != FRAME_INTERPRETED)
            continue;
        struct named named = name_of(frames[i]);
        length += (size_t)sprintf(text + length, "%s %s %u %u\n", named.name, named.file,
                                  named.first_line, frame_line(frames[i]));
    }
    text[length] = 0;
    return text;
}

static bool samples_no_objects(void)
{
    return false;
}

/* On a slow processor, the return from one signal would last until the next. */
static long choose_gap(void)
{
    int64_t start_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < CALLS_IN_GAP; i++)
        getppid();
    long calls_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    return calls_ns > USUAL_GAP_NS ? calls_ns : USUAL_GAP_NS;
}

__attribute__((constructor)) static void start(void)
{
    struct error error;
    longest_gap_ns = choose_gap();
    system_prepare();
    if (!unwind_prepare(&error) || python_find() != PYTHON_KNOWN ||
        !python_stacks_start(PYTHON_FRAMES_REPLACE))
        abort();
    python_arenas_hook(samples_no_objects);
    pthread_key_create(&ending, leave);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
}

__attribute__((destructor)) static void report(void)
{
    dprintf(1, "walks %d native %d incomplete %d short-lived %d\n", walks, native_walks,
            incomplete_walks, made_frames);
}
