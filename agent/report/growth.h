/* Tells steady growth from a working set, in a series of sampled heap sizes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { GROWTH_MIN_POINTS = 4 };

struct growth_series {
    const double *seconds; /* ascending */
    const double *bytes;
    size_t count;
    double period; /* mean bytes between samples */
};

/* Whether the series grows steadily up to its end, by more than noise explains. */
bool growth_is_steady(const struct growth_series *series, double *bytes_per_second);
