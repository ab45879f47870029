/* GPU core files: asking a job for one, and taking one out of its container. Its paths are hostile. */
#pragma once

#include "agent/services.h"
#include "target/target.h"

/* Writes to the process's core pipe. False if it has none. */
bool cores_trigger(const struct target *target);
/* Opens the whole core that the process has written, or returns a negative errno. */
int cores_find(const struct target *target);
/* Copies it under the state directory, pushing out older ones for the quota, and gives its path there. */
int cores_keep(struct services *services, int core, uint32_t pid, char *name, size_t size,
               struct error *error);
/* Tells the store how much of the quota the cores take. */
void cores_account(struct services *services);
