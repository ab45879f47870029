/* Judges one process's memory as each window ends, and files a leak or churn with the site behind it.
 * On its watch's thread only. */
#pragma once

#include "agent/inquiry.h"
#include "agent/scrutiny.h"
#include "detect/churn.h"

/* Starts as zeros. */
struct audit {
    struct churn_detector churn;
    struct table *allocations; /* by site, when churn was first suspected */
    struct climb *climbs[ACCOUNTS];
    uint64_t unmatched;
    struct observation *sample;
    struct scrutiny scrutiny;
};

/* Churn is judged by a clock that runs only while the allocators are probed. */
void audit_end_window(struct audit *audit, struct inquiry *inquiry, uint64_t probed_time);
/* Takes over an EVENT_ALLOC_SAMPLE. */
void audit_keep_sample(struct audit *audit, struct observation *sample);
void audit_clear(struct audit *audit);
