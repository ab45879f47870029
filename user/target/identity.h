/* The names of a process that its owner would use: container, pod, job, rank and script. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/file.h"
#include "bpf/contract.h"
#include "target/slurm_job.h"

/* What a process's environment tells NVIDIA's driver to do at a device exception. */
struct arming_state {
    bool has_marker; /* `faultline arm` asked for the wait */
    bool waits, dumps, is_triggered;
    char core_file[256], pipe[128];
    char directory[256]; /* the working directory, for a relative core_file */
};

/* Where a process's environment tells CANN to write. A path may be relative to arming_state.directory. */
struct ascend_paths {
    char logs[256], dumps[256]; /* empty for the default */
    uint32_t uid;               /* as the process sees it, for the default */
};

/* What a pod's annotations ask of the agent. */
struct pod_options {
    bool opts_out;
    unsigned levels; /* enum escalation_level; zero if the pod does not say */
};

/* Unknown parts are empty. Of the fields before `executable`, a process can forge only the pod's name. */
struct identity {
    char container[65], container_name[64], image[256];
    char namespace[64], pod[254], pod_uid[37];
    char memory_cgroup[384];
    char owner[192]; /* of the pod, as KIND/NAME */
    struct pod_options pod_options;

    char executable[256];
    char script[48];            /* the script or module that its Python runs */
    char temporary_folder[256]; /* its TMPDIR, made absolute */
    char job[128];
    char rank[12];
    uint32_t world_size;
    struct slurm_job slurm;
    char visible_devices[384]; /* the list from which its device numbers count */
    bool hides_devices;        /* that list is set, to nothing or to -1 */
    char granted_devices[384]; /* the list that its container was given */
    char slurm_devices[192];   /* the node's numbers of the GPUs that Slurm gave it */
    struct arming_state arming;
    struct ascend_paths ascend;
    uint64_t workload; /* equal for the restarts of one job */
    uint64_t job_key;  /* equal for the processes of one job; zero if its surroundings do not say */
};

/* Reads what it can through the process's directory in /proc. */
void identity_read(struct identity *identity, int proc, const struct process_ids *ids,
                   const struct buffer *environment);
/* Takes what a program may set for itself before it uses a device: its rank, devices and CANN's paths. */
void identity_update(struct identity *identity, const struct buffer *environment);
/* -1 if it has none. */
int32_t identity_rank_number(const struct identity *identity);
bool identity_has_rank(const struct buffer *environment);

/* Takes the script or module from the NUL-separated words of a command line that runs Python. */
void identity_read_script(struct identity *identity, const struct buffer *command);
/* The name to show for the process: its script, unless it has chosen a name of its own. */
const char *identity_name(const struct identity *identity, const struct process_ids *ids);

/* Takes the container, pod and Slurm job from the text of /proc/PID/cgroup. */
void identity_read_cgroups(struct identity *identity, const char *cgroups);

void identity_read_memory_cgroup(const char *cgroups, char *out, size_t size);

/* Reduces an environment to the values of the variables that look secret, each followed by a NUL. */
void identity_keep_secrets(struct buffer *secrets);
/* Gives a process that could not be read the container, pod and job of another. */
void identity_share_job(struct identity *identity, const struct identity *other);
/* A key that is equal for the processes that share one part of the store's quota. Never zero. */
uint32_t identity_tenant(const struct identity *identity, const struct process_ids *ids);
