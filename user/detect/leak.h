/* Notices memory whose floor, the least that is live during a window, keeps rising. No I/O and no clock. */
#pragma once

#include "detect/finding.h"

#define LEAK_POINTS 17

/* How one account stood as a window ended. */
struct leak_point {
    uint64_t time;
    int64_t floor;
    uint64_t allocs, frees, progress; /* the process's, so far */
};

/* Starts as zeros. */
struct leak_detector {
    size_t count;
    struct leak_point climb[LEAK_POINTS]; /* each higher than the one before */
    int64_t earlier_top;                  /* of the climbs before this one */
};

enum leak_verdict {
    LEAK_QUIET,
    LEAK_ROSE,
    LEAK_SUSPECTED, /* it rose, and a look at its tensors could settle it */
    LEAK_FOUND,
};

/* Call at the end of each window. Leaking tensors are the proof that lets a shorter climb do. */
enum leak_verdict leak_judge(struct leak_detector *detector, const struct leak_point *point,
                             bool tensors_leak, struct leak_rate *rate);
/* For a window in which the ledger missed something. */
void leak_start_over(struct leak_detector *detector);
