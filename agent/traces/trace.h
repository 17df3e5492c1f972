/* One trace of one client, from its start until its last byte is sent. All zero is none. */
#pragma once

#include "agent/traces/allocations.h"
#include "agent/traces/channel.h"
#include "agent/traces/probe_reader.h"
#include "agent/traces/traces.h"

#define TRACE_BUSY_POLL_NS (2 * NS_PER_MS)

struct trace {
    struct channel channel;
    bool awaits_file; /* from the program */
    bool quiet;       /* the program reports a failure itself */
    bool failed;      /* stays set after the end, like `error` */
    struct error error;
    /* Private. */
    enum trace_kind kind;
    bool recording, ending;
    struct allocations allocations;
    struct probe_reader probes;
};

struct trace_plan {
    enum trace_kind kind;
    const char *name, *context;
    int64_t start_ns; /* Unix time */
    bool quiet;
};

static inline bool trace_is_open(const struct trace *trace)
{
    return trace->channel.stream;
}

/* The caller then leads its channel somewhere. False when out of memory, which is reported. */
bool trace_begin(struct trace *trace, struct client *client, const struct trace_plan *plan);
/* A poll reads heap events up to the ring's position `head`. Returns how soon to call it again,
 * or -1 once it is closed. */
int64_t trace_step(struct trace *trace, struct client *client, enum traces_occasion occasion,
                   uint64_t head);
/* Closes it now. Anything unsent makes that a failure. */
void trace_close(struct trace *trace, struct client *client);
/* Logs the failure. */
void trace_warn(const struct trace *trace, const struct client *client);
