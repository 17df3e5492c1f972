/* Tells of failures, losses and recoveries without flooding the log. Context: one thread. */
#pragma once

#include "upload/queue.h"

struct notice {
    int64_t window_ends_ns;
    uint32_t lines; /* in this window */
    bool standing;  /* told, with no recovery since */
};

struct notices {
    const char *server;
    struct notice failures[OUTCOME_KINDS], losses[LOSS_KINDS], reminder;
    uint64_t losses_seen[LOSS_KINDS];
    uint64_t lost_when_told;
    bool owe_recovery;
};

/* `stats` are those from after the outcome was settled. */
void notices_outcome(struct notices *notices, const struct outcome *outcome,
                     const struct upload_stats *stats, int64_t now_ns);
/* `losses` are the queue's running counts. */
void notices_losses(struct notices *notices, const uint64_t losses[LOSS_KINDS], int64_t now_ns);
/* The last word, if anything was lost. `unsent` of the dropped ones were still queued. */
void notices_total(const char *server, const struct upload_stats *stats, uint64_t unsent);
