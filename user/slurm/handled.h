/* Remembers which incidents Slurm's scripts have acted on, as empty files in the state directory, so that a
 * resumed node is not drained again and a requeued job is not told of its earlier runs. */
#pragma once

#include <stdbool.h>

#include "base/json.h"

/* The action is a name, such as "drained". An incident of over a month ago counts as handled. */
bool handled_has(const char *state_dir, const char *action, const cJSON *incident);
/* Takes an array of incidents, and forgets those of over a month ago. Returns 0 or a negative errno. */
int handled_add(const char *state_dir, const char *action, const cJSON *incidents);
