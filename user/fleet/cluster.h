/* All of the agent's dealings with Kubernetes. Each has a thread of its own, so none waits for another. */
#pragma once

#include "fleet/census.h"
#include "fleet/courier.h"
#include "fleet/skew.h"

struct cluster_options {
    const char *url, *credentials, *node; /* may be NULL */
    const char *state_dir;
    bool sets_condition;
    bool believes_jobs;
};

struct cluster;

int cluster_new(const struct cluster_options *options, struct census *census, struct cluster **cluster,
                struct error *error);
void cluster_free(struct cluster *cluster);

/* Both block on the disk alone. A summary with no pod makes an Event only if it is about the hardware. */
void cluster_post_event(struct cluster *cluster, const cJSON *summary);
/* Marks the node if the incident calls for that. */
void cluster_post_condition(struct cluster *cluster, const cJSON *incident, const cJSON *summary);

struct cluster_health {
    bool is_connected;
    bool knows_skew;
    struct skew_reading skew;
    const struct courier *events, *condition; /* the second may be NULL */
};

struct cluster_health cluster_health(struct cluster *cluster);
