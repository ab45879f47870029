/* Follows one process's arithmetic overflows and its registrations for their dumps. On its watch's thread
 * only. */
#pragma once

#include "agent/inquiry.h"
#include "detect/overflow.h"

#define MAX_REGISTRATIONS 256

/* Starts as zeros. */
struct overflow_watch {
    struct overflow_detector detector;
    struct registration *registrations;
    size_t count;
    uint64_t dumps_since; /* zero if they were never on */
    bool has_filed_refusal, has_filed_leftover;
};

/* Takes every event. */
void overflows_observe(struct overflow_watch *watch, struct inquiry *inquiry,
                       const struct observation *observation);
/* The subject's state must be fresh. */
void overflows_end_window(struct overflow_watch *watch, struct inquiry *inquiry);
void overflows_clear(struct overflow_watch *watch);
