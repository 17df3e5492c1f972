/* Each entry to the interpreter from C runs a series of Python frames, and leaves a record on the
 * native stack. Up to 3.12 that is a call, which points to the innermost of those frames. Later it
 * is a frame of its own, which follows the outermost. */
#include "instrument/runtimes/python_stack.h"

#include <pthread.h>

#include "instrument/os/process.h"
#include "instrument/runtimes/function_table.h"
#include "instrument/runtimes/python_code.h"
#include "instrument/unwind/guest.h"

#define LONGEST_WAIT_NS (200 * NS_PER_MS)

/* These end a walk through links that form a loop. */
enum { MOST_FRAMES = 4 * FRAME_MAX_DEPTH, MOST_THREADS = 1 << 16 };

enum { TAG_BITS = 3 }; /* in 3.14's pointer to a frame's code */

struct python_walk {
    struct guest guest; /* first, as its operations are given it */
    pid_t id;           /* of a blocked thread, or 0 */
    uintptr_t *hint;
    uintptr_t frame, run_end; /* the next to take, and the first of the next run */
    uintptr_t next_call;
    unsigned frames_seen;
    struct python_recent recent;
    struct page_reader reader;
};

_Atomic bool python_stacks_wanted;

static bool hides_interpreter;
static struct page_copies *copies;
/* In a forked child, early releases of 3.11 leave this thread with the id that it had before. */
static uintptr_t thread_that_forked;
static _Atomic int32_t walks_under_way;

static bool has_calls(void)
{
    return python.layout.at[PYTHON_THREAD_CALL];
}

static bool is_native(struct page_reader *reader, uintptr_t frame)
{
    return python_read(reader, frame, PYTHON_FRAME_OWNER, 1) >= PYTHON_OWNER_NATIVE;
}

static enum guest_state find_run(struct python_walk *walk)
{
    struct page_reader *reader = &walk->reader;
    uintptr_t record = 0;
    walk->run_end = 0;
    if (walk->frame && has_calls()) {
        record = walk->next_call;
        walk->next_call = python_read_word(reader, record, PYTHON_CALL_PREVIOUS);
        if (walk->next_call)
            walk->run_end = python_read_word(reader, walk->next_call, PYTHON_CALL_FRAME);
    } else {
        uintptr_t frame = walk->frame;
        for (unsigned count = 0; frame && !record && count < MOST_FRAMES; count++) {
            record = is_native(reader, frame) ? frame : 0;
            frame = python_read_word(reader, frame, PYTHON_FRAME_PREVIOUS);
        }
        walk->run_end = frame;
    }
    walk->guest.record = record;
    return reader->failed ? GUEST_FAILED : walk->frame ? GUEST_HAS_RUN : GUEST_DONE;
}

/* Whether the thread is running any Python. */
static bool enter_thread(struct python_walk *walk, uintptr_t thread)
{
    struct page_reader *reader = &walk->reader;
    if (has_calls()) {
        walk->next_call = python_read_word(reader, thread, PYTHON_THREAD_CALL);
        walk->frame = python_read_word(reader, walk->next_call, PYTHON_CALL_FRAME);
    } else {
        walk->frame = python_read_word(reader, thread, PYTHON_THREAD_FRAME);
    }
    return walk->frame;
}

static bool enter_own_thread(struct python_walk *walk)
{
    uintptr_t thread = python.this_thread();
    return thread &&
           python_read_word(&walk->reader, thread, PYTHON_THREAD_POSIX_ID) == pthread_self() &&
           enter_thread(walk, thread);
}

static bool enter_if_blocked(struct python_walk *walk, uintptr_t thread)
{
    bool is_it =
        (thread == thread_that_forked && walk->id == process_pid()) ||
        python_read_word(&walk->reader, thread, PYTHON_THREAD_KERNEL_ID) == (uintptr_t)walk->id;
    return is_it && enter_thread(walk, thread);
}

static bool enter_blocked_thread(struct python_walk *walk)
{
    if (*walk->hint && enter_if_blocked(walk, *walk->hint))
        return true;
    walk->reader.failed = false;
    uintptr_t interpreter = python.main_interpreter();
    uintptr_t thread = interpreter ? python.first_thread(interpreter) : 0;
    for (unsigned count = 0; thread && count < MOST_THREADS; count++) {
        if (enter_if_blocked(walk, thread)) {
            *walk->hint = thread;
            return true;
        }
        thread = python_read_word(&walk->reader, thread, PYTHON_THREAD_NEXT);
    }
    return false;
}

static enum guest_state begin(struct guest *guest)
{
    struct python_walk *walk = (struct python_walk *)guest;
    walk->frames_seen = 0;
    if (python.is_finalizing() || !(walk->id ? enter_blocked_thread(walk) : enter_own_thread(walk)))
        return GUEST_ABSENT;
    return find_run(walk);
}

/* In a free-threaded 3.14, each further thread runs a copy. */
static uintptr_t bytecode_of(struct page_reader *reader, uintptr_t frame, uintptr_t code)
{
    if (!python.layout.at[PYTHON_FRAME_COPY])
        return code + python.layout.at[PYTHON_CODE_BYTECODE];
    uint64_t copy = python_read(reader, frame, PYTHON_FRAME_COPY, 4);
    uintptr_t list = python_read_word(reader, code, PYTHON_CODE_COPIES);
    return page_reader_word(reader, list + (1 + copy) * sizeof(uintptr_t));
}

static uint64_t describe_code(struct python_walk *walk, uintptr_t code, int64_t instruction,
                              uint64_t owner)
{
    struct page_reader *reader = &walk->reader;
    if (!python_code_is_alive(reader, code) || instruction < -1 ||
        instruction >= (int64_t)python_read_word(reader, code, PYTHON_OBJECT_SIZE)) {
        reader->failed = true;
        return 0;
    }
    if (owner != PYTHON_OWNER_GENERATOR &&
        instruction < (int32_t)python_read(reader, code, PYTHON_CODE_START, 4))
        return 0;
    return python_code_frame(reader, &walk->recent, code, instruction);
}

/* 0 for one that Python's own tracebacks leave out, as it has yet to begin. */
static uint64_t describe(struct python_walk *walk, uintptr_t frame)
{
    struct page_reader *reader = &walk->reader;
    uint64_t owner = python_read(reader, frame, PYTHON_FRAME_OWNER, 1);
    if (owner >= PYTHON_OWNER_NATIVE)
        return 0;
    uintptr_t code = python_read_word(reader, frame, PYTHON_FRAME_CODE) & ~(uintptr_t)TAG_BITS;
    int64_t instruction = (int64_t)(python_read_word(reader, frame, PYTHON_FRAME_INSTRUCTION) -
                                    bytecode_of(reader, frame, code)) /
                          2;
    if (code == walk->recent.code && instruction == walk->recent.instruction && code)
        return walk->recent.frame;
    /* When Python makes a call, each linked frame holds its code, and that its names and lines.
     * tracemalloc relies on the same. */
    reader->reads_held_objects = walk->guest.is_at_call;
    uint64_t described = describe_code(walk, code, instruction, owner);
    reader->reads_held_objects = false;
    return described;
}

static enum guest_state take_run(struct guest *guest, uint64_t **next, const uint64_t *end)
{
    struct python_walk *walk = (struct python_walk *)guest;
    if (++walk->frames_seen > MOST_FRAMES) /* runs may be empty */
        return GUEST_FAILED;
    while (walk->frame != walk->run_end) {
        uint64_t frame = describe(walk, walk->frame);
        if (walk->reader.failed || ++walk->frames_seen > MOST_FRAMES)
            return GUEST_FAILED;
        if (frame && *next == end)
            return GUEST_FULL;
        if (frame)
            *(*next)++ = frame;
        walk->frame = python_read_word(&walk->reader, walk->frame, PYTHON_FRAME_PREVIOUS);
    }
    return find_run(walk);
}

static struct guest guest_for_walk(void)
{
    return (struct guest){.host = (uintptr_t)python.this_thread,
                          .hides_host = hides_interpreter,
                          .begin = begin,
                          .take_run = take_run};
}

size_t python_stack_own(const void *context, uint64_t *frames, size_t capacity)
{
    struct python_walk walk = {.guest = guest_for_walk()};
    ++walks_under_way; /* before `begin` asks whether the interpreter is shutting down */
    size_t depth = context ? unwind_signal_with_guest(context, frames, capacity, &walk.guest)
                           : unwind_here_with_guest(frames, capacity, &walk.guest);
    --walks_under_way;
    return depth;
}

size_t python_stack_blocked(pid_t id, uintptr_t *hint, uintptr_t pc, uintptr_t sp, uint64_t *frames,
                            size_t capacity)
{
    struct python_walk walk = {
        .guest = guest_for_walk(), .id = id, .hint = hint, .reader.copies = copies};
    return unwind_blocked_with_guest(pc, sp, frames, capacity, &walk.guest);
}

void python_stacks_await_walks(void)
{
    if (!python.is_finalizing() || walks_under_way <= 0)
        return;
    int64_t deadline_ns = system_now() + LONGEST_WAIT_NS;
    for (int32_t count; (count = walks_under_way) > 0;) {
        if (system_now() > deadline_ns) /* a signal handler has jumped out of one */
            walks_under_way = 0;
        system_wait((_Atomic uint32_t *)&walks_under_way, (uint32_t)count,
                    system_now() + NS_PER_MS / 10);
    }
}

bool python_stacks_start(enum python_frames frames)
{
    if (frames == PYTHON_FRAMES_OFF)
        return true;
    if (!function_table_prepare() || !(copies || (copies = system_map(sizeof *copies))))
        return false;
    hides_interpreter = frames == PYTHON_FRAMES_REPLACE && python.has_own_module;
    python_stacks_wanted = true;
    return true;
}

void python_stacks_stop(void)
{
    python_stacks_wanted = false;
}

void python_stacks_after_fork(void)
{
    if (python_stacks_are_on()) {
        walks_under_way = 0;
        thread_that_forked = python.this_thread();
    }
}
