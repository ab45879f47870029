/* Paces probes on a node with many watched processes. Taking one process's probes out costs the kernel a time
 * that grows with the square of how many others have them, under a lock that every fork on the node needs.
 * Every function is safe on any thread. */
#pragma once

#include "probe/uprobe.h"
#include "target/target.h"

struct crowd;

struct crowd *crowd_new(void);
/* Blocks until all the probes that it was left are out. */
void crowd_free(struct crowd *crowd);

/* Before a process's first probes. In a crowd it waits; false if the process ended meanwhile. */
bool crowd_join(struct crowd *crowd, const struct target *target);
/* Takes over the probes of a process that had joined. In a crowd they come out later, and else now. */
void crowd_leave(struct crowd *crowd, const struct target *target, struct uprobes **groups, size_t count);
/* Frees the groups, in a crowd after those of others, and blocks until then. */
void crowd_free_probes(struct crowd *crowd, struct uprobes **groups, size_t count);

/* Whether probes may go in and out again now. In a crowd, processes take turns at that. */
bool crowd_take_turn(struct crowd *crowd);
/* How long a process that has had its turn lets the others have theirs: at least the period. */
uint64_t crowd_round(struct crowd *crowd, uint64_t period);
