/* Which processes are watched. Routes news to their watches, and begins and ends those. Event loop only. */
#pragma once

#include "agent/watch.h"

struct roster;

struct roster *roster_new(struct services *services);
/* Ends every watch. They finish on their own threads. */
void roster_free(struct roster *roster);

/* Takes over the news. */
void roster_route(struct roster *roster, struct news *news);
/* For a process that a scan found with a driver mapped. */
void roster_admit(struct roster *roster, const struct who *who);
void roster_tell_all(struct roster *roster, enum news_kind kind);
size_t roster_size(const struct roster *roster);
void roster_visit(struct roster *roster, void (*visit)(void *context, struct watch *watch), void *context);
/* Ends the watches whose process has been gone for a while.  */
void roster_sweep(struct roster *roster);
