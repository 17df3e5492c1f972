/* Folded stacks, "root;caller;leaf 123", as flame graph tools read them. */
#pragma once

#include <stdio.h>

#include "agent/report/report.h"

/* One line for each distinct list of names, sorted. False when out of memory. */
bool folded_print(FILE *out, const struct report *report, const struct column *column);
