/* The page at /metrics: the agent's own health, its incidents and its processes. Safe on any thread. */
#pragma once

#include <stdio.h>

#include "agent/services.h"
#include "fleet/cluster.h"
#include "fleet/tally.h"

struct vitals {
    struct services *services;
    struct tally *tally;
    const char *node;
    uint64_t started; /* nanoseconds since 1970 */
    bool is_ready, has_bad_config;
    uint64_t dropped_notices;
    const struct courier *webhook; /* may be NULL */
    struct cluster_health cluster; /* zeros without one */
};

void metrics_write(FILE *out, const struct vitals *vitals);
