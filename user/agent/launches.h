/* One process's launch recorder: whether it gets one, and what that says of a fault. On its watch's thread
 * only. */
#pragma once

#include "agent/subject.h"

/* Call once, before its first probes go in. */
void launches_begin(struct subject *subject);
/* Adds "launches" to the casualty, unless it has them or none were recorded. */
void launches_explain(const struct subject *subject, struct casualty *casualty);
