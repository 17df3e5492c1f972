/* A line that counts files while a long read goes on. It shows only on a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    const char *activity;
    size_t done, total;
    int64_t next_draw_ns;
    bool drawn;
};

struct progress progress_start(const char *activity, size_t total);
void progress_step(struct progress *progress);
/* Erases the line: call it before a message, and at the end. */
void progress_clear(struct progress *progress);
