/* The handles that all of the agent's threads share. Each handle's functions are safe on any thread. */
#pragma once

#include "escalate/policy.h"
#include "kube/pod_cache.h"
#include "node/memory_users.h"
#include "node/settings.h"
#include "node/symbol_cache.h"
#include "probe/library.h"
#include "probe/pacing.h"
#include "store/correlator.h"

struct services {
    /* Set at start-up, before the first monitor, and fixed from then on. */
    struct kernel *kernel;
    struct libraries *libraries;
    struct escalation *escalation;
    struct memory_users *memory_users;
    struct pacing *pacing;
    struct gpu_table *gpus;        /* may be NULL */
    struct store *store;           /* NULL under `record` */
    struct correlator *correlator; /* NULL under `record` */
    struct pod_cache *pod_cache;   /* NULL under `record` */
    struct recorder *recorder;     /* NULL except under `record` */
    const char *host_root;         /* as --host-root says; NULL under `record` */
    const char *kernel_log;        /* the path that is being followed, or NULL */
    struct recent_xids recent_xids;
    struct shared_roots roots;
    struct symbol_cache symbols;
    pthread_mutex_t cores_lock; /* held to add a file to the state directory's cores */
    uint64_t started;
    uint32_t command;        /* the pid of the command that the agent runs, or zero */
    uint64_t budget_stretch; /* one over the share of the time that --budget allows; zero for no limit */
    enum probe_depth depth;  /* as --probes asks */
    uint64_t
        breakpoint_ns; /* what a hardware breakpoint costs, taken to be as much as a cold stepped probe */
    bool has_uprobes;
    bool has_return_probes;
    const char *why_no_results; /* why no call's result is seen in any process, or NULL */

    /* Read and written atomically. */
    const struct node_settings *settings;
    bool is_off;              /* by `faultline off` */
    unsigned busy;            /* how many work queues are at work */
    uint64_t last_serial;     /* of a member */
    bool wants_counts;        /* the metrics have been read since the last sample of waits */
    bool wants_job_checks;    /* a monitor has news that cannot wait for the next look */
    unsigned samples;         /* how many processes have their waits sampled for a reader */
    uint64_t activity_checks; /* how many have finished */
};

/* The settings in force. They stay valid until the agent ends, even after a reload. */
static inline const struct node_settings *services_settings(const struct services *services)
{
    return __atomic_load_n(&services->settings, __ATOMIC_ACQUIRE);
}

static inline bool services_are_off(const struct services *services)
{
    return __atomic_load_n(&services->is_off, __ATOMIC_RELAXED);
}

/* The checks over whole jobs then run within half a second. */
static inline void services_want_job_checks(struct services *services)
{
    __atomic_store_n(&services->wants_job_checks, true, __ATOMIC_RELAXED);
}

/* When the process began to run. The agent's own command is forked early, but waits until the agent has
 * started. */
static inline uint64_t services_born_at(const struct services *services, const struct process_ids *ids)
{
    return ids->pid == services->command && ids->born_ns < services->started ? services->started
                                                                             : ids->born_ns;
}

/* Whether the process is to have no probes of its own. */
static inline bool services_skip_probes(const struct services *services, const struct target *target)
{
    return services_are_off(services) || target->is_being_dumped || target->identity.pod_options.opts_out;
}
