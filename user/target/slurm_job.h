/* Which Slurm job and step a process belongs to, by what Slurm itself has set up and a job cannot change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Unknown parts are empty. From Slurm 26.05, a cgroup has the job's SLUID in place of its number. */
struct slurm_job {
    char number[24];
    char sluid[15];
    char step[16]; /* a number, or a name such as "batch" */
};

/* Reads the text of /proc/PID/cgroup. Returns false, and leaves the job alone, if no cgroup is a job's. */
bool slurm_job_read_cgroups(struct slurm_job *job, const char *cgroups);
/* Takes the number from the title of the slurmstepd that is this process or an ancestor of it, if any is. */
void slurm_job_read_ancestors(struct slurm_job *job, uint32_t pid);
