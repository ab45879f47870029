/* Spares a crash loop further holds. Ranks that fault together are one wave; a restart makes the next.
 * It has no clock and no lock of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define LIMITER_WAVES 3
#define LIMITER_MINUTES 10

struct limiter {
    struct limiter_entry {
        uint64_t workload;
        uint64_t waves[LIMITER_WAVES]; /* when each first faulted, the latest first */
    } entries[256];
};

/* Whether a process that was born then may be held now. */
bool limiter_allows(const struct limiter *limiter, uint64_t workload, uint64_t born, uint64_t now);
void limiter_count(struct limiter *limiter, uint64_t workload, uint64_t born, uint64_t now);
