/* Slows down the adding and removing of probes on a crowded node, which is one on which over 32 processes
 * have probes of their own. Removing one process's probes takes the kernel a time that grows with the square
 * of the number of others that have them, under a lock that every fork on the node needs. Every function is
 * safe on any thread. */
#pragma once

#include "kernel/uprobe.h"
#include "target/target.h"

struct pacing;

struct pacing *pacing_new(void);
/* Keeps the removals of a crowd waiting until pacing_free(), so that a stop stores everything first. */
void pacing_pause(struct pacing *pacing);
/* Blocks until the probes that were queued have been removed. */
void pacing_free(struct pacing *pacing);
/* Call before a process's first probes. On a crowded node it may wait, and returns false if the process ends
 * first. */
bool pacing_join(struct pacing *pacing, const struct target *target, bool may_wait);
/* How many processes have joined and may still run. */
size_t pacing_count(struct pacing *pacing);
/* Takes over the probes of a process that had joined. It removes them now, or on a crowded node queues them.
 */
void pacing_leave(struct pacing *pacing, const struct target *target, struct uprobes **groups, size_t count);
/* Removes the probes and blocks until that is done. On a crowded node, callers do so one at a time. */
void pacing_free_probes(struct pacing *pacing, struct uprobes **groups, size_t count);
