/* --escalate repeat: cuda-gdb attached to one process ahead of its fault, on a thread beside its watch. */
#pragma once

#include "agent/subject.h"
#include "escalate/stakeout.h"

struct ambush;

/* NULL unless the process's workload has faulted before and may still be followed. */
struct ambush *ambush_start(struct subject *subject, const struct custody *custody);
bool ambush_is_over(const struct ambush *ambush);
/* Makes the debugger detach if it has not, and frees the ambush. */
void ambush_finish(struct ambush *ambush, struct catch *catch);
