/* Linked in several ways, to be named alike in each. */
#include "tests/hazards/programs/scenario.h"

__attribute__((always_inline)) static inline void inner(void)
{
    free(malloc(MARK_BYTES + 1));
}

__attribute__((always_inline)) static inline void outer(void)
{
    inner();
}

__attribute__((noreturn)) NAMED void never_returns(void)
{
    outer();
    exit(0);
}

/* Its return address lies past its end. */
NAMED void ends_with_a_call(void)
{
    never_returns();
}

SCENARIO(inlined_and_final_calls)
{
    ends_with_a_call();
}
