/* One event from the kernel, with whatever came along with it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/contract.h"

struct observation {
    struct occurrence event;
    struct process_state state; /* all zeros if it came without */
                                /* These three come together, or are NULL. */
    struct snapshot *snapshot;
    const struct mapped_file *file;
    const struct python_trace *python;
};

/* From a ring's record: a struct occurrence, summary or anomaly. The caller frees it with free(). */
struct observation *observation_new(const void *record, size_t size);
