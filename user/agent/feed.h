/* Merges the kernel's rings into one stream in order of time, so that a mapping comes before the fault
 * in it and an exit before its pid's next use. */
#pragma once

#include <event2/event.h>

#include "agent/news.h"
#include "probe/kernel.h"

struct feed_handlers {
    void (*deliver)(void *context, struct news *news); /* takes it over */
    void (*mappings_lost)(void *context);
    void (*take_tick)(void *context, const struct tick *tick); /* if NULL, ticks are delivered as news */
    void *context;
};

struct feed;

int feed_new(struct event_base *loop, struct kernel *kernel, const struct feed_handlers *handlers,
             struct feed **feed, struct error *error);
void feed_free(struct feed *feed);
/* Delivers all that has happened up to now. */
void feed_drain(struct feed *feed);
