/* Keeps one process's probes in step with the drivers that it has mapped and with what is wanted of it, and
 * notes when it had none. */
#pragma once

#include "agent/services.h"
#include "incident/history.h"

#define MAX_DRIVERS 12

/* The probes that come and go together. */
enum group {
    GROUP_STEADY,
    GROUP_RECORDER,
    GROUP_MEMORY, /* this and the next three rest when they cost too much */
    GROUP_SWITCHES,
    GROUP_HOT, /* taken out of the first, likewise the next out of the second */
    GROUP_HOT_LAUNCHES,
    GROUP_OVERFLOWS, /* this and the rest are out unless asked for */
    GROUP_TENSORS,
    GROUP_QUERIES,
    GROUP_LAUNCHES,
    GROUPS,
};

/* Starts as zeros. */
struct coverage {
    size_t count;
    struct driver {
        uint64_t inode;
        struct library *library; /* NULL if it could not be probed */
        bool objects;            /* to its file-wide probes */
        struct {
            struct uprobes *uprobes;
            struct call_set calls;
        } groups[GROUPS];
    } drivers[MAX_DRIVERS];
    bool is_turned[GROUPS]; /* from how it starts */
    struct call_set hot;
    bool records_launches;
    bool has_tensors;
    bool has_joined;        /* the crowd */
    const char *blind_spot; /* why allocations may have gone unseen, or NULL */
};

bool coverage_is_wanted(const struct services *services, const struct mappings *mappings);
/* Before a process's first probes. On a crowded node it waits, and returns early if the process ends. */
void coverage_await_turn(struct coverage *coverage, struct services *services, const struct target *target);
/* Takes in newly mapped drivers, and then makes the probes what they should be. */
void coverage_extend(struct coverage *coverage, struct services *services, const struct target *target,
                     struct history *history);
void coverage_apply(struct coverage *coverage, struct services *services, const struct target *target);

bool coverage_is_on(const struct coverage *coverage, enum group group);
void coverage_turn(struct coverage *coverage, struct services *services, const struct target *target,
                   enum group group, bool on);
/* The group that probes the call, not counting an exam's GROUP_LAUNCHES; GROUPS for none. */
enum group coverage_group_of(const struct coverage *coverage, unsigned api);

/* The probed call that the thread is inside, by the kernel's record of return probes; or NULL. */
const struct api *coverage_call_of(const struct coverage *coverage, const struct target *target,
                                   const struct thread_state *thread);
/* Both block while the probes close, and so close another group in the same time. In a crowd the second
 * leaves that for later. */
void coverage_remove(struct coverage *coverage, struct services *services, struct uprobes **another);
void coverage_clear(struct coverage *coverage, struct services *services, const struct target *target,
                    struct uprobes **another);
