/* Finds the incidents that call for taking the node out of service. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "store/store.h"

/* Appends, oldest first, an object with `id`, `time` and `reason` for each hardware incident since the boot
 * that advises a drain and whose device has not been reset. The reason names no job, because every user can
 * read a node's. A job can make its driver return any code, so without trusts_job_errors only the kernel log
 * counts. */
int node_faults_find(struct store *store, bool trusts_job_errors, cJSON *faults, struct error *error);
