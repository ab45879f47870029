/* The latest device errors of the kernel log, and which of them are one process's. Safe on any thread. */
#pragma once

#include <pthread.h>

#include "format/kernel_log.h"

/* In the log's order. When it is full, the lightest entry gives way to a heavier one. */
struct excerpt {
    size_t count;
    struct log_entry entries[12];
};

/* False if it has that entry already, or no room. */
bool excerpt_add(struct excerpt *excerpt, const struct log_entry *entry);
/* The first of those with the weightiest role, preferring a GPU's own word to its link's or to an echo,
 * and an uncontained error to a contained one; NULL if empty. */
const struct log_entry *excerpt_weightiest(const struct excerpt *excerpt);

struct logbook {
    pthread_mutex_t lock;
    size_t added;
    struct log_entry entries[128];
};

void logbook_init(struct logbook *logbook);
/* False for a repeat that is not worth keeping: one fault can log a line for each multiprocessor. */
bool logbook_add(struct logbook *logbook, const struct log_entry *entry);

struct claimant {
    uint32_t host_pid;
    uint64_t born;
    uint64_t faulted_at; /* zero unless the driver has told it of a fault */
    const char *device;
};

/* Adds the entries that name the process, and the nameless faults that go with them or with its error. */
void logbook_claim(struct logbook *logbook, const struct claimant *claimant, struct excerpt *excerpt);
/* Adds the nameless entries of no weight that came shortly before that time. */
void logbook_add_context(struct logbook *logbook, uint64_t time, struct excerpt *excerpt);
