/* One piece of news about a process, on its way from the event loop to that process's watch. */
#pragma once

#include "agent/survey.h"
#include "base/mailbox.h"
#include "detect/observation.h"
#include "target/mappings.h"

enum news_kind {
    /* From the kernel. */
    NEWS_MAPPED,
    NEWS_EXECED,
    NEWS_OBSERVED,
    NEWS_SITE,  /* a struct site_sample */
    NEWS_TICKS, /* an array of struct tick */
    /* From the agent. */
    NEWS_OPEN,   /* look at the process afresh */
    NEWS_PROBE,  /* probe the drivers that it has mapped */
    NEWS_WINDOW, /* a window has ended */
    NEWS_REARM,  /* there is a new guard */
    NEWS_EXAM,   /* see whether it is getting on */
    NEWS_CHECK,  /* twice a second, for a watch that asks */
    NEWS_LOG,    /* the kernel log has new lines */
    NEWS_STALL,  /* this and the rest are never dropped */
    NEWS_SURVEY,
    NEWS_SWITCH,   /* the node's probes have been switched off or on */
    NEWS_HOLDINGS, /* with a pid, all of that one's sites; with none, the largest */
    NEWS_END,
};

struct news {
    struct letter letter;
    enum news_kind kind;
    uint32_t pid;
    uint64_t time;
    struct mapping mapping;
    struct observation *observation; /* owned, until someone takes it */
    struct standstill standstill;
    struct survey *survey; /* a reference */
    size_t size;
    _Alignas(uint64_t) char data[]; /* of a mapping, its path */
};

/* All give NULL if memory ran out. */
struct news *news_new(enum news_kind kind, uint32_t pid, uint64_t time);
struct news *news_of_mapping(uint32_t pid, const struct mapping *mapping);
struct news *news_of_data(enum news_kind kind, uint32_t pid, uint64_t time, const void *data, size_t size);
void news_free(struct news *news);
