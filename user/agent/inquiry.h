/* From one process's findings to stored incidents: gathers the evidence, escalates, and stores each step. */
#pragma once

#include "agent/services.h"
#include "incident/incident.h"

struct inquiry {
    struct services *services;
    const struct target *target;
    struct custody custody;
    struct history history;
    uint64_t losses_before[LOSS_KINDS];
    struct incident *failure; /* stays open for its consequences */
    uint64_t traced_until;    /* by our debugger */
};

void inquiry_init(struct inquiry *inquiry, struct services *services, const struct target *target,
                  uint64_t ticket);
void inquiry_clear(struct inquiry *inquiry);

/* Every event goes here, after any finding that it led to has been opened. */
void inquiry_follow(struct inquiry *inquiry, const struct occurrence *event);
void inquiry_open(struct inquiry *inquiry, const struct finding *finding);
