#include "agent/attach/first_argument_arm64.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/attach/remote.h"
#include "base/bit_field.h"

/* In instructions. The second is far more than a call's wrapper has. */
enum { LONGEST_PREPARATION = 8, SURROUNDINGS = 256 };
enum { ZERO_REGISTER = 31 };

/* How many instructions on it may lead; 0 if it is no branch. */
static int64_t reach_of_branch(uint32_t code)
{
    if ((code & 0xfc000000) == 0x14000000) /* b */
        return signed_field(code, 0, 26);
    if ((code & 0xff000000) == 0x54000000 || (code & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return signed_field(code, 5, 19);
    return (code & 0x7e000000) == 0x36000000 ? signed_field(code, 5, 14) : 0; /* tbz */
}

static bool is_entered_after(const uint32_t *code, int64_t index)
{
    for (int64_t at = 0; at < 2 * SURROUNDINGS; at++) {
        int64_t reach = reach_of_branch(code[at]);
        if (reach && at + reach > index && at + reach <= SURROUNDINGS)
            return true;
    }
    return false;
}

bool first_argument_find_copy(pid_t thread, const tracee_registers *registers, uintptr_t *value)
{
    uint32_t code[2 * SURROUNDINGS], overwritten = 1 | UINT32_C(1) << ZERO_REGISTER;
    if (!remote_read(thread, registers->user.pc - sizeof code / 2, code, sizeof code))
        return false;
    for (int at = SURROUNDINGS - 2; at >= SURROUNDINGS - 1 - LONGEST_PREPARATION; at--) {
        bool is_copy = (code[at] & 0x7fe0ffe0) == 0x2a0003e0;     /* mov */
        bool is_widening = (code[at] & 0xfffffc00) == 0x93407c00; /* sxtw */
        bool is_constant = (code[at] & 0x3f800000) == 0x12800000; /* movn, movz */
        unsigned to = code[at] % 32, from = code[at] >> (is_copy ? 16 : 5) & 31;
        if (!is_copy && !is_widening && !(is_constant && to))
            return false;
        if (to == 0) {
            uint64_t word = from == ZERO_REGISTER ? 0 : registers->user.regs[from];
            *value = is_widening      ? (uintptr_t)(int32_t)word
                     : code[at] >> 31 ? word
                                      : (uint32_t)word;
            return !(overwritten >> from & 1) && !is_entered_after(code, at);
        }
        overwritten |= UINT32_C(1) << to;
    }
    return false;
}

/* -1 unless there is exactly one. */
static int only_epoll_descriptor(pid_t thread)
{
    static const char wanted[] = "anon_inode:[eventpoll]";
    int found = -1, count = 0;
    DIR *folder = opendir(remote_path(thread, "fd").text);
    for (int number; count < 2 && (number = remote_next_number(folder)) >= 0;) {
        char name[sizeof wanted] = "";
        if (readlink(remote_path(thread, "fd/%d", number).text, name, sizeof name) > 0 &&
            memcmp(name, wanted, sizeof name) == 0) {
            found = number;
            count++;
        }
    }
    if (folder)
        closedir(folder);
    return count == 1 ? found : -1;
}

bool first_argument_deduce(pid_t thread, const tracee_registers *registers, uintptr_t *value)
{
    bool is_cut_epoll =
        (registers->number == SYS_epoll_pwait || registers->number == SYS_epoll_pwait2) &&
        (long)registers->user.regs[0] == -EINTR;
    int descriptor = is_cut_epoll ? only_epoll_descriptor(thread) : -1;
    *value = (uintptr_t)descriptor;
    return descriptor >= 0;
}
