/* Reaches an incident's verdict, taking earlier incidents into account, and stores the incident's JSON. */
#pragma once

#include "store/store.h"

/* How one incident stands in the store, from one save to the next. */
struct saving {
    struct store_sharing sharing; /* without is_own, no twin is looked for */
    bool is_provisional;
    bool is_retry;   /* nothing has changed since a save that failed, so a failure is not logged again */
    bool has_failed; /* set by each save */
};

/* Returns the JSON, for the caller to free. If it cannot be stored, it is logged. The incident takes the id
 * of its twin, if it has one. The store may be NULL. */
char *incident_save(struct store *store, struct incident *incident, struct saving *saving,
                    const struct device_health *health, struct verdict *verdict);
/* Whether an agent that ran before this one has stored the member's finding, or the failure that it follows
 * from. The store may be NULL. */
bool member_was_reported(struct store *store, const struct member *member, uint64_t agent_started);
