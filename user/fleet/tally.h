/* What the metrics say of incidents: how many of each kind, and each job's recent first failure.
 * Safe on any thread. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

#define TALLY_SPAN (30 * MINUTE)

struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally);

void tally_count(struct tally *tally, const char *kind);
/* Keeps a copy, unless its job has failed within TALLY_SPAN already. A device's fault counts as a job's. */
void tally_note(struct tally *tally, const cJSON *summary);

void tally_visit_counts(struct tally *tally, void (*visit)(void *context, const char *kind, uint64_t count),
                        void *context);
void tally_visit_recent(struct tally *tally, void (*visit)(void *context, const cJSON *summary),
                        void *context);
