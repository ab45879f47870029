/* Turns each change to a reported incident into summaries for those who are to hear of it, off the path that
 * stores it. */
#pragma once

#include "fleet/cluster.h"
#include "fleet/tally.h"
#include "incident/store.h"

struct herald_options {
    struct tally *tally;
    struct cluster *cluster; /* may be NULL */
    struct store *store;
    bool prints; /* a line on stdout */
};

struct herald;

/* NULL if memory ran out. */
struct herald *herald_new(const struct herald_options *options);
/* Waits until all that it has heard is in the outboxes. False if a thread is stuck, and still uses them. */
bool herald_free(struct herald *herald);

/* None of these blocks. The courier may be NULL. */
void herald_set_webhook(struct herald *herald, struct courier *webhook);
/* Puts the store's recent incidents in the tally, so that a new agent still shows those of the last. */
void herald_recall(struct herald *herald);
/* A docket's listener. */
void herald_hear(void *herald, char *document, unsigned revision);
/* How many changes and lines found their queue full, or stdout closed. */
uint64_t herald_dropped(const struct herald *herald);
