#include "instrument/os/seccomp_filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "base/seccomp_steps.h"
#include "instrument/os/this_thread.h"

struct obeyed {
    struct obeyed *earlier;
    size_t length;
    struct sock_filter steps[];
};

static struct obeyed *_Atomic on_all;
static _Thread_local struct obeyed *_Atomic on_this_thread;
/* A thread of ours is bound only by those that came with TSYNC, and those that it inherited. */
static struct obeyed *_Atomic on_ours;
static _Thread_local const struct obeyed *inherited;
static _Atomic bool was_in_the_way;
_Atomic bool system_is_filtered;

static struct sock_filter strict_steps[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 3, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};
const struct sock_fprog seccomp_strict_mode = {sizeof strict_steps / sizeof *strict_steps,
                                               strict_steps};

bool seccomp_filter_may_kill(const struct sock_fprog *filter, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (seccomp_steps_may_kill(filter, PROCESSOR_AUDIT_ARCH, (uint32_t)calls[i]))
            return true;
    }
    return false;
}

bool seccomp_filter_may_kill_one_thread(const struct sock_fprog *filter)
{
    for (const struct sock_filter *step = filter->filter; step < filter->filter + filter->len;
         step++) {
        if (BPF_CLASS(step->code) == BPF_RET &&
            (BPF_RVAL(step->code) != BPF_K ||
             (step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_KILL_THREAD))
            return true;
    }
    return false;
}

static bool any_kills(const struct obeyed *filter, const struct seccomp_data *call)
{
    while (filter && !seccomp_steps_kills(seccomp_steps_run(filter->steps, filter->length, call)))
        filter = filter->earlier;
    return filter;
}

long system_call_filtered(long number, long a, long b, long c, long d, long e, long f)
{
    struct seccomp_data call = {
        (int)number, PROCESSOR_AUDIT_ARCH, (uintptr_t)system_call_filtered, {a, b, c, d, e, f}};
    if (this_thread.is_ours ? !any_kills(on_ours, &call) && !any_kills(inherited, &call)
                            : !any_kills(on_all, &call) && !any_kills(on_this_thread, &call))
        return processor_syscall(number, a, b, c, d, e, f);
    was_in_the_way = true;
    return -EPERM;
}

void seccomp_filter_spread(void)
{
    struct obeyed *latest = on_this_thread, *first = latest;
    if (!latest)
        return;
    while (first->earlier)
        first = first->earlier;
    while (!atomic_compare_exchange_weak(&on_all, &first->earlier, latest))
        continue;
    on_this_thread = NULL;
}

const struct obeyed *seccomp_filter_bequeath(void)
{
    seccomp_filter_spread();
    return this_thread.is_ours ? inherited : on_all;
}

void seccomp_filter_inherit(const struct obeyed *filters)
{
    inherited = filters;
}

void seccomp_filter_bind_ours(void)
{
    on_ours = on_all;
}

void seccomp_filter_obey(const struct sock_fprog *filter, bool on_all_threads)
{
    if (on_all_threads)
        seccomp_filter_spread();
    size_t size = filter->len * sizeof *filter->filter;
    struct obeyed *copy = system_map(sizeof *copy + size);
    if (!copy)
        return;
    struct obeyed *_Atomic *latest = on_all_threads ? &on_all : &on_this_thread;
    *copy = (struct obeyed){*latest, filter->len};
    memcpy(copy->steps, filter->filter, size);
    while (!atomic_compare_exchange_weak(latest, &copy->earlier, copy))
        continue;
    system_is_filtered = true;
}

bool seccomp_filter_was_in_the_way(void)
{
    return was_in_the_way;
}
