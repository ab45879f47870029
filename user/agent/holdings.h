/* What one process holds by site, and the sites that weigh most. On its watch's thread only. */
#pragma once

#include "agent/subject.h"
#include "base/table.h"

#define ANY_ACCOUNT ACCOUNTS
#define SITES_IN_AN_INCIDENT 5

struct holding {
    uint64_t site;
    uint64_t account;
    int64_t bytes, blocks;
    int64_t weight; /* by which sites are ranked */
};

enum weighing {
    BY_BYTES,
    BY_FLOOR, /* of the last whole window */
    BY_ALLOCATIONS,
};

/* Holdings are a table, for the caller to free. NULL counts as an empty one. */
struct table *holdings_new(void);
void holdings_add(struct table *holdings, const struct holding *holding);
struct table *holdings_read(const struct subject *subject, unsigned account, enum weighing weighing);

struct ranking {
    size_t count;
    struct holding *items; /* the heaviest first; the caller frees them */
};

/* Joins the keys that have one stack. The weights of the second table, which may be NULL, count against. */
struct ranking holdings_rank(const struct subject *subject, const struct table *holdings,
                             const struct table *before);

/* Adds the frame in the program's own code as "site"; and if asked, the stack. */
void holdings_add_site(cJSON *object, struct sitebook *book, uint64_t site, bool with_stack);
/* The first of those in the form that steps_report_add() takes. */
void holdings_add_leak_site(void *book, cJSON *leak, uint64_t site);
/* Adds "sites", with no more than that many, and says how many it left out. */
void holdings_add_ranking(cJSON *object, const struct subject *subject, const struct ranking *ranking,
                          size_t most);
/* All that `mem` shows of one process. NULL if it holds no ledger. */
cJSON *holdings_describe(struct subject *subject, size_t most_sites);
