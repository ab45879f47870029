/* Notices a process that keeps allocating and freeing the same memory. No I/O and no clock. */
#pragma once

#include "detect/finding.h"

/* Starts as zeros. */
struct churn_detector {
    uint64_t since; /* when the window began */
    struct memory_counters before;
    unsigned streak;
    bool has_found;
};

enum churn_verdict {
    CHURN_QUIET,
    CHURN_SUSPECTED, /* an allocation's stack is worth asking for */
    CHURN_FOUND,     /* once for a process */
};

/* Call at the end of each window; the first call only begins one. */
enum churn_verdict churn_judge(struct churn_detector *detector, const struct memory_counters *counters,
                               uint64_t now, struct finding *finding);
