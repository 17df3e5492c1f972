/* The profiles that wait, and the decision which to send when. It does no I/O, reads no clock and
 * takes no lock.
 *
 * A failure may be the server's or the profile's, and the status does not tell which. So each
 * profile backs off by its own failures, while the whole queue backs off only by the number of
 * different profiles that failed in a row. */
#pragma once

#include <sys/queue.h>

#include "upload/outcome.h"
#include "upload/upload.h"

enum queue_loss { LOSS_OVERFLOW, LOSS_TOO_OLD, LOSS_NO_MEMORY, LOSS_ALWAYS_FAILS, LOSS_KINDS };

enum {
    /* A profile is given up after failing this often with others stored in between. */
    QUEUE_MAX_STRIKES = 10,
    /* The server refuses profiles older than an hour, by its own clock. */
    QUEUE_MAX_AGE_SECONDS = 55 * 60,
};

struct queue_entry {
    TAILQ_ENTRY(queue_entry) link;
    uint8_t *body;
    size_t size;
    int64_t time_ns;
    bool in_flight;
    int64_t not_before_ns;
    uint32_t failures, strikes, final_tries;
    uint64_t sent_at_failure; /* stats.sent when it last failed */
    uint64_t round;           /* the queue's, when it was last taken */
};

struct queue {
    TAILQ_HEAD(queue_entries, queue_entry) entries; /* oldest first */
    uint64_t limit_bytes;
    int64_t first_backoff_ns;
    uint64_t random;
    struct upload_stats stats;
    uint64_t losses[LOSS_KINDS];

    uint32_t in_flight;
    uint32_t streak; /* different profiles that failed since the last answer that was final */
    uint64_t round;  /* counts failures, but those of requests in flight together as one */
    int64_t paused_until_ns; /* our backoff */
    int64_t held_until_ns;   /* the server's Retry-After */
    bool closing, hopeless;
    uint32_t final_failures;
};

void queue_init(struct queue *queue, uint64_t limit_bytes, int64_t first_backoff_ns, uint64_t seed);
void queue_free(struct queue *queue);

/* Takes over `body`, dropping the oldest profiles to make room. NULL counts as a loss. */
void queue_add(struct queue *queue, uint8_t *body, size_t size, int64_t time_ns);
/* The profile to send now. If there is none, `*wake_ns` says when to ask again: INT64_MAX if only
 * another call can change the answer. */
struct queue_entry *queue_take(struct queue *queue, int64_t now_ns, int64_t unix_ns,
                               int64_t *wake_ns);
/* Frees the entry, or puts it back for another try. */
void queue_settle(struct queue *queue, struct queue_entry *entry, const struct outcome *outcome,
                  int64_t now_ns);
/* Ends every backoff, though not a Retry-After. */
void queue_hurry(struct queue *queue);
/* From now on each profile gets a few quick tries, and none if the server is unreachable. */
void queue_close(struct queue *queue);
