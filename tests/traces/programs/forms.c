/* Uses each probe once, as C and as C++. Its exit status is how often a value was evaluated. */
#include <smolder/probes.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <string>
#define TEMPORARY(text) (std::string(text) + " that is too long to be stored inline").c_str()
#else
#define TEMPORARY(text) text " that is too long to be stored inline"
#endif

static int evaluations;

static int evaluate(void)
{
    return ++evaluations;
}

static int scoped(int depth)
{
    SMOLDER_TRACE_SCOPE("forms", __func__);
    SMOLDER_TRACE_SCOPE_WITH("forms", "inner", SMOLDER_INT("depth", depth));
    return 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    const char *bad_text = "a\xff"
                           "b",
               *no_text = argc > 100 ? "" : getenv("NO_SUCH_VARIABLE");
    SMOLDER_TRACE_BEGIN("forms", "outer");
    uint64_t start = SMOLDER_TRACE_NOW();
    if (argc > 0)
        SMOLDER_TRACE_INSTANT("forms", "plain");
    else
        SMOLDER_TRACE_INSTANT("forms", "never");
    SMOLDER_TRACE_BEGIN_WITH("forms", "typed", SMOLDER_INT("int", -5), SMOLDER_UINT("uint", 7u),
                             SMOLDER_FLOAT("float", 2.5f),
                             SMOLDER_STRING("string", TEMPORARY("text")));
    SMOLDER_TRACE_END_WITH("forms", "typed", SMOLDER_INT("once", evaluate()));
    SMOLDER_TRACE_INSTANT_WITH("forms", "odd", SMOLDER_STRING("bad", bad_text),
                               SMOLDER_STRING("null", no_text));
    SMOLDER_TRACE_COMPLETE("forms", "whole", start);
    start = SMOLDER_TRACE_NOW();
    SMOLDER_TRACE_COUNTER("forms", "queue", 12);
    SMOLDER_TRACE_COUNTER_FLOAT("forms", "load", 0.75);
    SMOLDER_TRACE_COMPLETE_WITH("forms", "counting", start, SMOLDER_INT("n", 2));
    int result = scoped(3);
    SMOLDER_TRACE_END("forms", "outer");
    return result + evaluations;
}
