/* A short look at one process's tensors, when its memory is suspected of leaking. The driver sees only the
 * pool's segments, and the line that made the pool grow is seldom the one that leaks. On its watch's thread
 * only. */
#pragma once

#include "agent/subject.h"
#include "detect/steps.h"

/* Starts as zeros. */
struct scrutiny {

    struct memory_event *events; /* NULL between looks; from probes and from marks, so in no order */
    size_t count;
    uint64_t began, deadline, seen, steps, lost_before;
    uint64_t not_before, rest;

    int32_t device;
    /* Of the last look that missed nothing. */
    cJSON *report;
    uint64_t leaking_site;
    bool has_leak;
};

/* Does nothing in a process that has neither PyTorch nor marks, or too soon after the last look. */
void scrutiny_begin(struct scrutiny *scrutiny, struct subject *subject, unsigned account);
void scrutiny_observe(void *scrutiny, const struct memory_event *event);
/* Ends the look if it has seen enough or lasted long enough. Call it at least twice a second while it lasts.
 */
void scrutiny_check(struct scrutiny *scrutiny, struct subject *subject);
bool scrutiny_is_under_way(const struct scrutiny *scrutiny);
/* Ends a look without a conclusion, as must be done before clearing. */
void scrutiny_stop(struct scrutiny *scrutiny, struct subject *subject);
void scrutiny_clear(struct scrutiny *scrutiny);
