/* All that is known and done about one program run by one process. It works through its news in order,
 * on a thread of its own, so a slow file system or a debugger holds up no other process. */
#pragma once

#include "agent/news.h"
#include "agent/services.h"

struct watch;

/* origin is the watch of the process that this one was forked from, or NULL. */
struct watch *watch_new(struct services *services, const struct who *who, struct watch *origin,
                        uint64_t ticket);
/* Takes over the news, which may be NULL. After NEWS_END the watch frees itself. */
void watch_tell(struct watch *watch, struct news *news);
