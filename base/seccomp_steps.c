#include "base/seccomp_steps.h"

#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

/* As glibc starts a thread. A filter may allow that, and kill for a fork. */
#define THREAD_FLAGS                                                                    \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

/* What the accumulator may hold on reaching an instruction; a set of bits. */
enum { NUMBER = 1, ARCHITECTURE = 2, ANYTHING = 4 };

bool seccomp_steps_kills(uint32_t verdict)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
           action != SECCOMP_RET_ERRNO && action != SECCOMP_RET_TRACE &&
           action != SECCOMP_RET_USER_NOTIF;
}

static bool jumps(uint16_t code, uint32_t value, uint32_t operand)
{
    return BPF_OP(code) == BPF_JEQ   ? value == operand
           : BPF_OP(code) == BPF_JGT ? value > operand
           : BPF_OP(code) == BPF_JGE ? value >= operand
                                     : value & operand;
}

static uint32_t compute(uint16_t code, uint32_t value, uint32_t operand)
{
    // clang-format off
    switch (BPF_OP(code)) {
    case BPF_ADD: return value + operand;
    case BPF_SUB: return value - operand;
    case BPF_MUL: return value * operand;
    case BPF_DIV: return operand ? value / operand : 0;
    case BPF_AND: return value & operand;
    case BPF_OR:  return value | operand;
    case BPF_XOR: return value ^ operand;
    case BPF_LSH: return value << operand % 32;
    case BPF_RSH: return value >> operand % 32;
    default:      return -value;
    }
    // clang-format on
}

uint32_t seccomp_steps_run(const struct sock_filter *steps, size_t length,
                           const struct seccomp_data *call)
{
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (size_t at = 0; at < length; at++) {
        const struct sock_filter *step = &steps[at];
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k, loaded = step->k;
        uint32_t *word = &memory[step->k % BPF_MEMWORDS];
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
        case BPF_LDX:
            if (BPF_MODE(step->code) == BPF_ABS && step->k <= sizeof *call - sizeof loaded)
                memcpy(&loaded, (const char *)call + step->k, sizeof loaded);
            else if (BPF_MODE(step->code) != BPF_IMM)
                loaded = BPF_MODE(step->code) == BPF_MEM ? *word : sizeof *call;
            *(BPF_CLASS(step->code) == BPF_LD ? &a : &x) = loaded;
            break;
        case BPF_ST:
        case BPF_STX:
            *word = BPF_CLASS(step->code) == BPF_ST ? a : x;
            break;
        case BPF_ALU:
            a = compute(step->code, a, operand);
            break;
        case BPF_JMP:
            at += BPF_OP(step->code) == BPF_JA    ? step->k
                  : jumps(step->code, a, operand) ? step->jt
                                                  : step->jf;
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        default:
            a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
        }
    }
    return SECCOMP_RET_ALLOW;
}

static uint8_t loaded_by(const struct sock_filter *step)
{
    if (step->code != (BPF_LD | BPF_W | BPF_ABS))
        return ANYTHING;
    return step->k == offsetof(struct seccomp_data, nr)     ? NUMBER
           : step->k == offsetof(struct seccomp_data, arch) ? ARCHITECTURE
                                                            : ANYTHING;
}

/* Jumps only lead forward, so one pass follows every path. The kernel refuses one that leaves. */
bool seccomp_steps_may_kill(const struct sock_fprog *filter, uint32_t architecture, uint32_t number)
{
    if (number == SYS_clone)
        return seccomp_steps_kills(seccomp_steps_run(
            filter->filter, filter->len,
            &(struct seccomp_data){SYS_clone, architecture, .args = {THREAD_FLAGS}}));
    uint8_t reached[BPF_MAXINSNS + UINT8_MAX + 1] = {ANYTHING};
    for (size_t at = 0; at < filter->len && at < BPF_MAXINSNS; at++) {
        const struct sock_filter *step = &filter->filter[at];
        uint8_t held = reached[at], class = BPF_CLASS(step->code), *next = &reached[at + 1];
        if (!held)
            continue;
        if (class == BPF_RET) {
            if (BPF_RVAL(step->code) != BPF_K || seccomp_steps_kills(step->k) ||
                (number == SYS_rt_sigreturn && /* which has nowhere to return an error to */
                 (step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO))
                return true;
        } else if (class != BPF_JMP) {
            *next |=
                class == BPF_LD || class == BPF_ALU || class == BPF_MISC ? loaded_by(step) : held;
        } else if (BPF_OP(step->code) == BPF_JA) {
            if (step->k < BPF_MAXINSNS - at)
                next[step->k] |= held;
        } else {
            uint8_t unknown = BPF_SRC(step->code) == BPF_X ? held : held & ANYTHING;
            next[step->jt] |= unknown;
            next[step->jf] |= unknown;
            next[jumps(step->code, number, step->k) ? step->jt : step->jf] |= held & NUMBER;
            next[jumps(step->code, architecture, step->k) ? step->jt : step->jf] |=
                held & ARCHITECTURE;
        }
    }
    return false;
}
