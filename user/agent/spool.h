/* A recording's events as they come, in a nameless file. A database takes them more slowly than a job can
 * make them, and not before their stacks are known. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "bpf/contract.h"
#include "detect/memory_event.h"

struct spooled {
    struct memory_event event;
    uint64_t ledger;
    struct owner owner;
};

struct spool;

/* Uses the file system of that path, and fails if a file could not be written there. */
int spool_new(const char *path, struct spool **spool, struct error *error);
void spool_free(struct spool *spool);

/* Safe on any thread. */
void spool_add(struct spool *spool, const struct spooled *item);
/* Ends the adding, and gives the items in order of time. They stay the spool's; change and sort them again at
 * will. */
int spool_sort(struct spool *spool, struct spooled **items, size_t *count, struct error *error);
/* How many found no room on the disk. */
uint64_t spool_lost(const struct spool *spool);
