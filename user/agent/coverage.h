/* Keeps one process's probes in step with the drivers that it has mapped, and notes when it had none. */
#pragma once

#include "agent/services.h"
#include "incident/history.h"

#define MAX_DRIVERS 8

/* Starts as zeros. */
struct coverage {
    size_t count;
    struct driver {
        uint64_t inode;
        struct library *library; /* NULL if it could not be probed */
        struct uprobes *uprobes;
    } drivers[MAX_DRIVERS];
};

bool coverage_is_wanted(const struct services *services, const struct mappings *mappings);
void coverage_extend(struct coverage *coverage, struct services *services, const struct target *target,
                     struct history *history);
/* Blocks while the probes close. */
void coverage_clear(struct coverage *coverage, struct services *services);
