/* Keeps one process's probes in step with the drivers that it has mapped, and notes when it had none. */
#pragma once

#include "agent/services.h"
#include "incident/history.h"

#define MAX_DRIVERS 12

/* Starts as zeros. */
struct coverage {
    size_t count;
    struct driver {
        uint64_t inode;
        struct library *library; /* NULL if it could not be probed */
        struct uprobes *uprobes;
        struct call_set forwarded; /* left out, because another file has their inner form */
    } drivers[MAX_DRIVERS];
    struct uprobes *switches[MAX_DRIVERS];
    struct uprobes *tensors[MAX_DRIVERS]; /* of a recording */
    struct uprobes *overflows[MAX_DRIVERS];
    bool has_shed_switches;
    bool has_tensors;
    const char *blind_spot; /* why allocations may have gone unseen, or NULL */
};

bool coverage_is_wanted(const struct services *services, const struct mappings *mappings);
void coverage_extend(struct coverage *coverage, struct services *services, const struct target *target,
                     struct history *history);
/* Attaches one more group, for the caller to free, where probes has none yet. */
void coverage_probe(const struct coverage *coverage, struct services *services, const struct target *target,
                    enum probe_group group, struct uprobes *probes[MAX_DRIVERS]);
/* Takes the probes off the calls that change a thread's context. */
void coverage_shed_switches(struct coverage *coverage);
/* The probed call that the thread is inside, by the kernel's record of return probes; or NULL. */
const struct api *coverage_call_of(const struct coverage *coverage, const struct target *target,
                                   const struct thread_state *thread);
/* Blocks while the probes close, and so closes another group in the same time. */
void coverage_clear(struct coverage *coverage, struct services *services, struct uprobes **another);
