/* What libsmolder.so hands to the agent library when the agent runs inside the program.
 * The two are installed together, so unlike the segment this may change between releases. */
#pragma once

#include <pthread.h>

#include "config/settings.h"
#include "instrument/segment/layout.h"

#define HOST_AGENT_ENTRY "smolder_agent_run"

/* The start of a section of the segment, with at least `bytes` of it mapped, or NULL. The pointer
 * stays valid, but only for those bytes. */
typedef void *section_reach(enum section_kind kind, size_t bytes);

/* Memory and threads that the program's mlockall leaves out. They last as long as the process. */
struct agent_supplies {
    bool (*is_own_thread)(void);
    /* NULL leaves the block to the program's allocator. One above `large_block` is zeroed. */
    void *(*allocate)(size_t size);
    /* 0 for a block that `allocate` did not make. */
    size_t (*capacity)(const void *block);
    void (*release)(void *block);
    size_t large_block;
    /* Private memory for reading and writing, or NULL. */
    void *(*map)(size_t size);
    /* Of that or any other memory. */
    int (*unmap)(void *start, size_t size, int (*programs_munmap)(void *, size_t));
    int (*thread_create)(pthread_t *id, void *(*routine)(void *), void *argument);
    int (*thread_join)(pthread_t id, void **result);
    int (*thread_detach)(pthread_t id);
};

struct agent_host {
    /* These two stay first, for a program that is running during an upgrade. */
    const char *version;
    void (*log)(const char *line, size_t length);

    const struct settings *settings;
    struct segment_header *header; /* the directory follows it */
    section_reach *reach;
    const struct agent_supplies *supplies;
    /* As in struct upload_host. */
    void (*thread_begin)(void);
    void (*thread_end)(void);
    void (*gate_enter)(void);
    void (*gate_leave)(void);
    /* Called for each new module. If the agent could not open it, returns a descriptor of its file,
     * of a copy with the same size and time, or of its exported symbols; else a negative number. */
    int (*module_file)(uint32_t number, bool is_needed);
    /* A descriptor of the program's perf map, or a negative number. */
    int (*open_perf_map)(void);
    /* False once a seccomp filter may kill for listening. It holds until gate_leave. */
    bool (*may_listen)(void);
    /* Called once the agent's libraries are initialised. */
    void (*ready)(void);
    /* Sleeps until the monotonic deadline or the next request. */
    void (*wait)(int64_t deadline_ns);
    /* 0 while the agent is to go on; then the time by which it must have returned. */
    int64_t (*stop_deadline)(void);
};

/* Serves the segment until told to stop. False if some of the last profiles were not delivered. */
typedef bool agent_entry(const struct agent_host *host);
