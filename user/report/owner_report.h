/* What the owner of a Slurm job may know of an incident. It is built from a list of fields, so that nothing
 * about another user gets in: no neighbour, kernel line, timeline, fingerprint or count from the node's past.
 */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* NULL unless a process of that job and that user has a part in the incident. A job id may be a process's own
 * claim, but its uid is the kernel's. */
cJSON *owner_report_of(const cJSON *incident, const char *job, uint32_t uid);
/* Prints an array of those. */
void owner_report_print(FILE *out, const cJSON *reports);
