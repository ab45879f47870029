/* Who a process is, in the words that its owner would use. */
#pragma once

#include <stdint.h>

#include "bpf/contract.h"

/* Unknown parts are empty. */
struct identity {
    char executable[256];
    char container[65];
    char pod[128];
    char job[128];
    char rank[12];
    uint64_t workload; /* equal for the restarts of one job */
};

/* Reads what it can through the process's directory in /proc. */
void identity_read(struct identity *identity, int proc, const struct who *who);
