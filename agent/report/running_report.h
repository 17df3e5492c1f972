/* A report that is built while a run goes on, from the profiles as the agent makes them. It does
 * not depend on which of them the folder took, or still holds.
 *
 * Deltas are added at once. Snapshots are kept in memory, packed: each process's last, and a spread
 * of its earlier ones for the timeline and the search for leaks. */
#pragma once

#include "agent/report/report.h"
#include "agent/sinks/folder.h"

struct running_report_limits {
    size_t snapshot_bytes; /* beyond this, snapshots are left to the folder, the last ones last */
    size_t whole_stacks;   /* as in struct stacks */
};

#define RUNNING_REPORT_LIMITS ((struct running_report_limits){(size_t)32 << 20, 100000})

struct running_report {
    struct report *report;
    const char *folder;
    size_t profiles;   /* made in all */
    size_t refused;    /* that the folder did not take */
    size_t unrecorded; /* that the report lacks, wholly or in part */
    char *first_file;  /* the path of the first that was written, or NULL */
    /* Private. */
    struct running_report_limits limits;
    size_t snapshot_bytes, next_thinning;
};

/* `folder` is where the profiles are written, and must outlive the recording. False when out of
 * memory. */
bool running_report_start(struct running_report *recording, const char *folder,
                          struct running_report_limits limits);
/* `profile` is what the file was encoded from. */
void running_report_add(struct running_report *recording, const struct folder_file *file,
                        const struct profile *profile, bool written);
/* Completes `report`. Nothing may be added afterwards. */
bool running_report_finish(struct running_report *recording, struct error *error);
void running_report_clear(struct running_report *recording);
