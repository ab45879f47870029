/* The node's containers and pods, remembered for a while after they have gone. Containers come from their
 * runtime's files and pods from the API server, so that each gives what it can when the other fails.
 * Safe on any thread. */
#pragma once

#include "base/json.h"
#include "target/identity.h"

struct census;

/* The path must outlive the census. NULL if memory ran out. */
struct census *census_new(const char *host_root);
void census_free(struct census *census);

/* Has the container's record read, on another thread, and waits a moment at most. The id may be empty. These
 * two take NULL for the census. */
void census_look_up(struct census *census, const char *container);
/* Adds what is known by now. */
void census_identify(struct census *census, struct identity *identity);

/* A pod, as the API server gives it. */
void census_note_pod(struct census *census, const cJSON *pod, bool is_deleted);
/* Before all are noted afresh: those that are not were deleted unseen. */
void census_doubt_pods(struct census *census);

/* Readable once a process may have other names or wishes than it had, until that is acknowledged. */
int census_fd(const struct census *census);
void census_acknowledge(struct census *census);
