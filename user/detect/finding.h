/* What a detector concludes about one process. */
#pragma once

#include <stdint.h>

#include "detect/observation.h"

enum finding_kind {
    FINDING_DEVICE_FAULT,
    FINDING_HARDWARE,
    FINDING_INIT_FAILURE,
    FINDING_CRASH,
    FINDING_CHURN,
};

struct churn_rate {
    double calls_per_second; /* allocations and frees together */
    double time_share;       /* of wall time, spent inside them by all threads */
};

struct finding {
    enum finding_kind kind;
    uint64_t time;
    /* The first sign of it, valid until the detector's next call. Churn may have none. */
    const struct observation *cause;
    struct churn_rate churn;
};
