/* A line on standard error that counts up during long work, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    uint64_t total;
    uint64_t next; /* the amount done at which the line changes */
    bool is_shown;
};

/* Work of less than `least` is too short to show. */
struct progress progress_begin(const char *label, uint64_t total, uint64_t least);
void progress_update(struct progress *progress, uint64_t done);
/* Wipes the line. */
void progress_end(struct progress *progress);
