/* What `smolder run` says when the program has ended. Link smolder_report. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct summary_request {
    const char *folder;   /* where the agent wrote the profiles; they must all be there by now */
    const char *run;      /* the text of the profiles' "run" comment */
    int64_t run_start_ns; /* Unix time; files named for an earlier time are not opened. Or 0. */
};

/* Writes the run's flame graph page into the folder and prints a few lines, each starting
 * "smolder:". A run with no samples gets a line that says so. False if something failed, which
 * has then been logged. */
bool summary_print(FILE *out, const struct summary_request *request);
