/* What is asked of a debugger once it runs, and what came of it. */
#pragma once

#include "escalate/choose.h"
#include "escalate/mi.h"
#include "escalate/reading_list.h"
#include "target/stack.h"
#include "target/target.h"

enum debugger_status {
    DEBUGGER_NOT_APPLICABLE,
    DEBUGGER_CAPTURED,
    DEBUGGER_SKIPPED,
    DEBUGGER_FAILED,
    DEBUGGER_TIMEOUT,
};

struct debugger_report {
    enum debugger_status status;
    struct error reason;
    char path[256];
    bool from_image;
    struct debugger_version version;
    struct stacks threads; /* the faulting one first; tids are the job's own */
    cJSON *device_state;   /* cuda-gdb's tables, by name */
};

void debugger_report_clear(struct debugger_report *report);

struct capture {
    struct mi *mi;
    const struct target *target;
    struct reading_list reading_list; /* for the host side */
    bool from_image;
    uint32_t faulting_ns_tid;
    uint64_t wrap_up; /* no more threads are listed after this, to leave time for a clean detach */
};

/* Each attaches, reads and detaches. */
int capture_host(const struct capture *capture, struct stacks *threads, struct error *error);
int capture_device(const struct capture *capture, cJSON **state, struct error *error);
