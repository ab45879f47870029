/* Runs the best debugger at hand on a stopped process. Blocks; several may run at once. */
#pragma once

#include "escalate/capture.h"
#include "escalate/guard.h"
#include "target/threads.h"

struct debugger_options {
    const char *named;  /* --debugger */
    bool allow_image;   /* --image-debugger */
    bool device_attach; /* --escalate device */
};

struct debugger_job {
    const struct target *target;
    const struct threads *threads;
    const struct stacks *stacks; /* the agent's own; may be NULL */
    uint32_t faulting_tid;       /* zero if no thread is held at a return probe */
    int core;                    /* in place of a target, for reading a GPU core file */
    uint64_t deadline;           /* by then the debugger is gone */
    int cancel;                  /* ends it early by becoming readable; may be -1 */
    struct guard *guard;         /* NULL for a process that is no job */
    uint64_t ticket;
};

void debugger_run(const struct debugger_options *options, const struct debugger_job *job,
                  struct debugger_report *report);
/* For what a conversation with a debugger returned. */
enum debugger_status debugger_status_of(int result);
