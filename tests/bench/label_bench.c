/* The cost of setting a label to a value that it has had before. */
#include <string.h>

#include "tests/bench/timing.h"

enum { VALUES = 64 };

static char values[VALUES][32];

static void set_labels(int rounds)
{
    for (int i = 0; i < rounds; i++)
        smolder_label_set("route", values[i % VALUES]);
}

static void copy_values(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        char *volatile copy = strdup(values[i % VALUES]);
        free(copy);
    }
}

int main(void)
{
    start_profiling("cpu");
    smolder_label_set("tenant", "first");
    smolder_label_set("region", "second");
    for (int i = 0; i < VALUES; i++)
        snprintf(values[i], sizeof values[i], "/api/v1/orders/%d", i);
    double set = best_ns(set_labels), copy = best_ns(copy_values);
    printf("smolder_label_set: %.1f ns, %.2f times strdup and free of the value\n", set,
           set / copy);
    return 0;
}
