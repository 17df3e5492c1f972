/* smolder: an always-on profiler for native Linux programs.
 *
 * Linking or preloading the library is enough; these calls are for programs that want more
 * control. Any thread may make them, but not from a signal handler. */
#ifndef SMOLDER_H
#define SMOLDER_H

#include <stddef.h>
#include <stdint.h>

#define SMOLDER_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

enum smolder_status {
    SMOLDER_OK = 0,
    SMOLDER_ERROR_INVALID = 1,     /* a bad argument or setting */
    SMOLDER_ERROR_RUNNING = 2,     /* one profiler runs at a time */
    SMOLDER_ERROR_NOT_RUNNING = 3, /* call smolder_start first */
    SMOLDER_ERROR_DISABLED = 4,    /* by SMOLDER_ENABLED=false */
    SMOLDER_ERROR_SYSTEM = 5,      /* no memory, thread or library was to be had */
    SMOLDER_ERROR_TIMEOUT = 6,     /* the agent did not answer in time */
    SMOLDER_ERROR_DELIVERY = 7,    /* a profile did not reach its server or folder */
    SMOLDER_ERROR_LIMIT = 8        /* a table is full */
};

/* A sentence about the status, in static storage. */
SMOLDER_API const char *smolder_status_text(enum smolder_status status);

/* Its size never changes. */
struct smolder_error {
    char message[512];
};

/* Zero and NULL leave a setting to the environment. Strings are copied. */
struct smolder_options {
    size_t size;                  /* sizeof(struct smolder_options) */
    const char *server_address;   /* PYROSCOPE_SERVER_ADDRESS */
    const char *application_name; /* PYROSCOPE_APPLICATION_NAME */
    const char *labels;           /* PYROSCOPE_LABELS: "k=v,k=v" */
    const char *output;           /* SMOLDER_OUTPUT */
    const char *profiles;         /* SMOLDER_PROFILES: "memory,cpu" */
    uint64_t sample_bytes;        /* SMOLDER_SAMPLE_BYTES */
    uint64_t upload_interval_ms;  /* PYROSCOPE_UPLOAD_INTERVAL */
    const char *const *settings;  /* any others, as "NAME=value"; the list ends with NULL */
};

/* Starts profiling, or takes over from the profiler that the environment started at load.
 * Both arguments may be NULL; with no `error` to fill, a failure is logged. */
SMOLDER_API enum smolder_status smolder_start(const struct smolder_options *options,
                                              struct smolder_error *error);
/* Delivers the last interval and stops. Waits for SMOLDER_EXIT_TIMEOUT at most. */
SMOLDER_API enum smolder_status smolder_stop(void);
/* Delivers what has been recorded so far. Waits for SMOLDER_UPLOAD_TIMEOUT at most. */
SMOLDER_API enum smolder_status smolder_flush(void);

/* Figures since the last start; in a forked child, since the fork. */
struct smolder_stats {
    size_t size;               /* set it to sizeof(struct smolder_stats) */
    uint32_t running;          /* 0 or 1 */
    uint32_t connected;        /* an agent has looked at this process in the last 2 seconds */
    uint64_t heap_samples;     /* allocations that were sampled */
    uint64_t allocated_bytes;  /* this and the next two are estimates from the samples */
    uint64_t live_bytes;       /* in use now */
    uint64_t peak_bytes;       /* the most that was in use at once */
    uint64_t sample_bytes;     /* the mean gap between samples now; the rate cap widens it */
    uint64_t time_samples;     /* CPU, wall and mutex */
    uint64_t losses;           /* samples, stacks, labels and events that found a table full */
    uint64_t profiles_written; /* as files */
    uint64_t profiles_sent;    /* this and the next two cover all of a sidecar's programs */
    uint64_t profiles_queued;
    uint64_t profiles_lost;
    uint64_t table_bytes; /* the memory that smolder's tables take in this process */
};

SMOLDER_API enum smolder_status smolder_get_stats(struct smolder_stats *stats);

/* For pools and arenas: `pool` is any pointer that identifies one. Memory that a pool got from
 * malloc is counted there too. A reset frees all the pool's blocks. */
SMOLDER_API void smolder_external_alloc(const void *pool, const void *ptr, size_t size);
SMOLDER_API void smolder_external_free(const void *pool, const void *ptr);
SMOLDER_API void smolder_external_reset(const void *pool);

/* Tags the calling thread's samples from now on, in every profile. A process has 8 keys, and
 * SMOLDER_MAX_LABEL_VALUES values for each; later values become "(overflow)". Both limits give
 * SMOLDER_ERROR_LIMIT. Keys are cut at 63 bytes and values at 255. An empty value clears. */
SMOLDER_API enum smolder_status smolder_label_set(const char *key, const char *value);
SMOLDER_API void smolder_label_clear(const char *key);
/* All the thread's labels as one word, to restore later or to carry to another thread. */
SMOLDER_API uint64_t smolder_labels_save(void);
SMOLDER_API void smolder_labels_restore(uint64_t labels);

/* Links the calling thread's samples to a trace span, whose 16 hex digits are `span_id`;
 * 0 unlinks. Returns the previous id. */
SMOLDER_API uint64_t smolder_span_set(uint64_t span_id);

/* With SMOLDER_CLOCK=points, offers the caller's stack to the time profile. */
SMOLDER_API void smolder_sample_point(void);

/* Traces and dumps need a running profiler; smolder_start(NULL, NULL) is enough. Each call waits
 * for the agent, for 15 seconds at most. With no `error` to fill, a failure is logged. */

struct smolder_trace_options {
    size_t size;             /* sizeof(struct smolder_trace_options) */
    const char *destination; /* a file (%p is the pid) or tcp://host:port; NULL for `descriptor` */
    int descriptor;          /* the agent gets a copy, so the caller may close it at once */
    const char *context;     /* stored in the trace; up to 255 bytes; may be NULL */
    /* Told, in place of the log, why the trace broke off. It runs on the thread that calls
     * smolder_traces_poll, or that stops or restarts this trace. May be NULL. */
    void (*on_error)(void *user_data, const char *message);
    void *user_data;
};

/* Sampled allocations and their frees, in memtrace's format. A start takes over from a trace that
 * a setting started. After a stop, the trace is complete and closed. */
SMOLDER_API enum smolder_status smolder_memtrace_start(const struct smolder_trace_options *options,
                                                       struct smolder_error *error);
SMOLDER_API enum smolder_status smolder_memtrace_stop(void);
/* The same for the events of <smolder/probes.h>, in Fuchsia Trace Format. */
SMOLDER_API enum smolder_status smolder_trace_start(const struct smolder_trace_options *options,
                                                    struct smolder_error *error);
SMOLDER_API enum smolder_status smolder_trace_stop(void);
/* SMOLDER_ERROR_DELIVERY, once, after one of those traces broke off. Does not ask the agent. */
SMOLDER_API enum smolder_status smolder_traces_poll(void);

/* Appends the live heap, as a call tree, to `path`; with NULL, to SMOLDER_DUMP_FILE. */
SMOLDER_API enum smolder_status smolder_dump(const char *path, struct smolder_error *error);

#ifdef __cplusplus
}

namespace smolder
{

/* Sets a label, and puts the thread's labels back as they were when the scope ends. */
class label_scope
{
  public:
    label_scope(const char *key, const char *value) : saved_(smolder_labels_save())
    {
        smolder_label_set(key, value);
    }
    ~label_scope()
    {
        smolder_labels_restore(saved_);
    }
    label_scope(const label_scope &) = delete;
    label_scope &operator=(const label_scope &) = delete;

  private:
    uint64_t saved_;
};

class span_scope
{
  public:
    explicit span_scope(uint64_t span_id) : saved_(smolder_span_set(span_id)) {}
    ~span_scope()
    {
        smolder_span_set(saved_);
    }
    span_scope(const span_scope &) = delete;
    span_scope &operator=(const span_scope &) = delete;

  private:
    uint64_t saved_;
};

} // namespace smolder
#endif

#endif
