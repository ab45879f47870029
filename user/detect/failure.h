/* Decides whether one process failed, and which of its events was the cause. No I/O and no clock. */
#pragma once

#include "detect/finding.h"

/* A program that completes this many waits after a failed allocation has got over it. */
#define WAITS_AFTER_FAILED_ALLOC 32

/* Starts as zeros. */
struct failure_detector {
    bool has_found;
    bool has_faulted; /* the finding was a device fault */
    /* The caller sets these from the program's last words, before it gives the event of the exit. */
    bool has_other_error;        /* it ends with an error that is not about a device */
    bool says_no_memory;         /* it lacked device memory */
    bool says_other_than_memory; /* it raised an exception that has nothing to do with memory */
    bool says_own_bug;           /* and that is of a type, such as KeyError, which reports no failed call */
    bool has_uncaught_bug;
    bool has_panicked;
    /* These events prove nothing alone, and are kept until it is known how the process ends. */
    struct process_event *failed_init;
    struct process_event *mismatch;
    struct process_event *named_error;
    struct process_event *first_signal;
    struct process_event *request; /* a signal that asks the process to end, or ends it by default */
    struct process_event *kill;
    struct process_event *latest;
    struct process_event *failed_alloc;
};

/* Returns true with a finding. Later events are its consequences and give no finding, except another device
 * fault, or anything after the process has recovered. */
bool failure_observe(struct failure_detector *detector, struct process_event *event, struct finding *finding);
void failure_clear(struct failure_detector *detector);
