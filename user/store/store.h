/* Incidents on disk, in SQLite: each a JSON document with the keys that find it. Safe on any thread, and
 * beside other agents and readers. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "store/row.h"
#include "verdict/verdict.h"

#define DEFAULT_STATE_DIR "/var/lib/faultline"

struct store;

/* Creates the directory and the store, for their owner alone. The quota is for the documents' bytes.
 * A damaged store is set aside, here or when a write meets the damage. On a full disk it succeeds, and the
 * first write that finds room opens the file. */
int store_open_for_writing(const char *directory, uint64_t quota, struct store **store, struct error *error);
/* A directory that no agent has used yet reads as empty. */
int store_open_for_reading(const char *directory, struct store **store, struct error *error);
void store_close(struct store *store);
/* Whether the last write failed. It does not block. */
bool store_is_failing(const struct store *store);

/* Counts the like incidents of the week before the row, which need not be stored yet. */
void store_count_recurrence(struct store *store, const struct store_row *row, struct recurrence *recurrence);
/* Whether an incident from before that time has told of this trouble of the process, or of its cause. A
 * process that has worked since has got over a stall. */
bool store_has_reported(struct store *store, const struct store_party *party, bool has_worked,
                        uint64_t before);
/* Adds the incident or replaces the one with its id. Returns how many others the quota pushed out. If it
 * finds a twin, it stores nothing: the caller takes the twin's id and calls it again. */
int store_put(struct store *store, const struct store_row *row, struct error *error);

/* If this fails, the incident stays. */
void store_remove(struct store *store, const char *id);
/* These two do not block, and take effect at the next store_put(). */
void store_set_quota(struct store *store, uint64_t quota);
/* Sets aside part of the quota for the files that are kept beside the store. */
void store_reserve(struct store *store, uint64_t bytes);

typedef void store_visitor(void *context, const char *document);

/* Visits every incident, oldest first. Like the functions below, it returns how many it visited. */
int store_each(struct store *store, bool with_provisional, store_visitor *visit, void *context,
               struct error *error);
/* Visits the incidents since that many nanoseconds after 1970, oldest first, except provisional ones. */
int store_since(struct store *store, uint64_t wall_time, store_visitor *visit, void *context,
                struct error *error);
/* Visits the incidents in which a process of that job has a part, oldest first, except provisional ones. */
int store_each_of_job(struct store *store, const char *job, store_visitor *visit, void *context,
                      struct error *error);
/* Visits the latest incident with that id, pid, pod, job or container. The start of an id is enough. A NULL
 * key finds the latest that is not provisional. */
int store_find(struct store *store, const char *key, store_visitor *visit, void *context,
               struct error *error);
