/* Asks Slurm's controller, through the scontrol and sinfo on the PATH. Each call ends by the deadline. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The file of a batch job's stderr. Empty for any other job, and if the controller does not say. */
void slurm_find_job_output(const char *job, uint64_t deadline, char *path, size_t size);
/* A reason that the node has already is kept: before the new one, or in its place if it is faultline's. */
int slurm_drain_node(const char *node, const char *reason, uint64_t deadline, struct error *error);
