#include "instrument/runtime/privileges.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <unistd.h>

#include "instrument/runtime/keeper.h"
#include "instrument/runtime/lifecycle.h"
#include "instrument/runtime/own_threads.h"

// clang-format off
#define EACH_CHANGE_OF_USER(DO)                                                           \
    DO(setuid, (uid_t user), (user))                                                      \
    DO(setgid, (gid_t group), (group))                                                    \
    DO(seteuid, (uid_t user), (user))                                                     \
    DO(setegid, (gid_t group), (group))                                                   \
    DO(setreuid, (uid_t real, uid_t effective), (real, effective))                        \
    DO(setregid, (gid_t real, gid_t effective), (real, effective))                        \
    DO(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))   \
    DO(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))   \
    DO(setgroups, (size_t count, const gid_t *groups), (count, groups))                   \
    DO(initgroups, (const char *user, gid_t group), (user, group))
// clang-format on

#define DECLARE(name, ...) static __typeof__(name) *next_##name;
#define FIND(name, ...) next_##name = system_find_next(#name);
#define NEXT(name) (next_##name ? next_##name : (privileges_find_next(), next_##name))

EACH_CHANGE_OF_USER(DECLARE)
DECLARE(unshare, )
DECLARE(setns, )
DECLARE(chroot, )

void privileges_find_next(void)
{
    FIND(unshare, );
    FIND(setns, );
    FIND(chroot, );
    EACH_CHANGE_OF_USER(FIND);
}

/* libc repeats these calls on every thread, and aborts if the results differ. */
#define HOOK(name, parameters, arguments)                                           \
    EXPORT int name parameters                                                      \
    {                                                                               \
        bool paused = own_threads_differ_in_privilege() && lifecycle_pause();       \
        int result = NEXT(name) arguments; /* NOLINT(bugprone-macro-parentheses) */ \
        if (paused)                                                                 \
            lifecycle_resume();                                                     \
        return result;                                                              \
    }

EACH_CHANGE_OF_USER(HOOK)

/* The kernel answers EINVAL where it wants a process with one thread. */
static bool make_way(int result, int errno_before)
{
    if (result == 0 || errno != EINVAL || !own_threads_exist() || !lifecycle_pause())
        return false;
    own_threads_await_release();
    errno = errno_before;
    return true;
}

EXPORT int unshare(int flags)
{
    int errno_before = errno, result = NEXT(unshare)(flags);
    if ((flags & (CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM)) &&
        make_way(result, errno_before)) {
        result = next_unshare(flags);
        lifecycle_resume();
    }
    return result;
}

EXPORT int setns(int descriptor, int kinds)
{
    int errno_before = errno, result = NEXT(setns)(descriptor, kinds);
    if (make_way(result, errno_before)) {
        result = next_setns(descriptor, kinds);
        lifecycle_resume();
    }
    return result;
}

/* Afterwards the agent's libraries are out of reach. */
EXPORT int chroot(const char *path)
{
    if (process.running && process_agent_is_inside() && local.born_ns && process_is_own()) {
        keeper_start_awaited();
        keeper_await_agent(system_now() + KEEPER_LOAD_WAIT_NS);
    }
    return NEXT(chroot)(path);
}
