/* Writes profiles as files, atomically, and keeps their disk blocks under a limit. Several
 * processes may share a folder; each can then take it over the limit by a sixteenth and one file.
 * Short ones in a large folder take it over by a sixty-fourth on average, all together. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct folder;
struct profile;

struct folder_file {
    const char *service;
    const char *kind; /* "memory", "cpu", "wall" or "mutex" */
    uint32_t pid;
    uint64_t process_id; /* random: pids repeat across containers */
    uint32_t sequence;   /* counts the process's intervals */
    int64_t time_ns;
    const void *data;
    size_t size;
};

/* Sees each profile that is meant for the folder, written or not. */
struct folder_observer {
    void (*see)(void *context, const struct folder_file *file, const struct profile *profile,
                bool written); /* or NULL */
    void *context;
};

/* Touches the disk only at the first write. NULL when out of memory. */
struct folder *folder_create(const char *path, uint64_t limit_bytes);
void folder_destroy(struct folder *folder);

/* Removes smolder's oldest files, and no others, to make room. A failure is logged once, and so
 * is the recovery. */
bool folder_write(struct folder *folder, const struct folder_file *file);
