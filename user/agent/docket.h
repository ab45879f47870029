/* The incidents that are still open to more evidence. Joins what is filed, and stores each change.
 * Safe on any thread; all but docket_tidy() may block. */
#pragma once

#include "incident/incident.h"
#include "incident/store.h"

struct docket;

/* Hears of each change to an incident that is reported, and must not block. It takes over the document. The
 * revision starts at 1, and rises when the cause is revised or a stall ends. */
struct docket_listener {
    void (*hear)(void *context, char *document, unsigned revision);
    void *context;
};

/* The node's name may be NULL. */
struct docket *docket_new(struct store *store, struct logbook *logbook, const char *node,
                          struct docket_listener listener);
void docket_free(struct docket *docket);
/* Takes a copy. By the time it returns, the incident is stored if it is one to store. */
void docket_file(struct docket *docket, const struct casualty *casualty);
/* For a line that is no one process's. */
void docket_file_entry(struct docket *docket, const struct log_entry *entry);
/* Forgets the incidents that nothing more can join. */
void docket_tidy(struct docket *docket);
