#include "agent/holdings.h"

#include "base/cleanup.h"
#include "base/order.h"
#include "probe/ledger_maps.h"
#include "report/evidence.h"

struct table *holdings_new(void)
{
    return table_new(offsetof(struct holding, bytes), sizeof(struct holding));
}

void holdings_add(struct table *holdings, const struct holding *holding)
{
    struct holding *sum = holdings ? table_obtain(holdings, holding) : NULL;

    if (!sum)
        return;
    sum->bytes += holding->bytes;
    sum->blocks += holding->blocks;
    sum->weight += holding->weight;
}

struct reading {
    const struct kernel *kernel;
    unsigned account;
    enum weighing weighing;
    struct table *holdings;
};

static void read_share(void *context, const struct share_key *key, const struct share *share)
{
    const struct reading *reading = context;
    int64_t weight = reading->weighing == BY_BYTES   ? share->bytes.live
                     : reading->weighing == BY_FLOOR ? kernel_floor_of(reading->kernel, &share->bytes)
                                                     : (int64_t)share->allocs;

    if (weight && (reading->account == ANY_ACCOUNT || reading->account == key->account))
        holdings_add(reading->holdings,
                     &(struct holding){key->site, key->account, share->bytes.live, share->blocks, weight});
}

struct table *holdings_read(const struct subject *subject, unsigned account, enum weighing weighing)
{
    struct reading reading = {subject->services->kernel, account, weighing, holdings_new()};

    ledger_maps_visit_shares(subject->services->kernel, &subject->state, read_share, &reading);
    return reading.holdings;
}

struct joined {
    uint64_t identity;
    uint64_t account;
    struct holding sum;
};

struct joining {
    const struct sitebook *book;
    bool counts_against;
    struct table *joined;
};

static void join(void *context, void *item)
{
    struct joining *joining = context;
    const struct holding *holding = item;
    struct joined key = {.identity = sitebook_identity(joining->book, holding->site),
                         .account = holding->account};
    struct joined *joined = table_obtain(joining->joined, &key);

    if (!joined)
        return;
    if (joining->counts_against) {
        joined->sum.weight -= holding->weight;
        return;
    }
    /* Of a native stack's keys, the one that is no guess is the one still in use. */
    if (!joined->sum.site || !(holding->site & SITE_IS_GUESS))
        joined->sum.site = holding->site;
    joined->sum.account = holding->account;
    joined->sum.bytes += holding->bytes;
    joined->sum.blocks += holding->blocks;
    joined->sum.weight += holding->weight;
}

static void list(void *context, void *item)
{
    struct ranking *ranking = context;
    const struct joined *joined = item;

    if (joined->sum.weight > 0)
        ranking->items[ranking->count++] = joined->sum;
}

static int by_weight(const void *a, const void *b)
{
    const struct holding *first = a, *second = b;

    return ORDER(second->weight, first->weight) ?: ORDER(first->site, second->site);
}

struct ranking holdings_rank(const struct subject *subject, const struct table *holdings,
                             const struct table *before)
{
    struct joining joining = {.book = subject->sitebook,
                              .joined = table_new(offsetof(struct joined, sum), sizeof(struct joined))};
    struct ranking ranking = {0};

    sitebook_settle(subject->sitebook);
    if (holdings && joining.joined) {
        table_visit(holdings, join, &joining);
        joining.counts_against = true;
        if (before)
            table_visit(before, join, &joining);
        ranking.items = calloc(table_count(joining.joined) + 1, sizeof(*ranking.items));
    }
    if (ranking.items) {
        table_visit(joining.joined, list, &ranking);
        qsort(ranking.items, ranking.count, sizeof(*ranking.items), by_weight);
    }
    table_free(joining.joined);
    return ranking;
}

void holdings_add_site(cJSON *object, struct sitebook *book, uint64_t site, bool with_stack)
{
    sitebook_settle(book);

    struct stacks stacks = sitebook_stack(book, site);
    if (stacks.count)
        evidence_add_frame(object, "site", stack_allocation_site(stacks.items));
    if (stacks.count && with_stack)
        evidence_add_stack(object, stacks.items);
    stacks_free(&stacks);
}

void holdings_add_leak_site(void *book, cJSON *leak, uint64_t site)
{
    holdings_add_site(leak, book, site, false);
}

void holdings_add_ranking(cJSON *object, const struct subject *subject, const struct ranking *ranking,
                          size_t most)
{
    cJSON *sites = cJSON_AddArrayToObject(object, "sites");

    for (size_t i = 0; i < ranking->count && i < most; i++) {
        const struct holding *holding = &ranking->items[i];
        cJSON *item = json_append_object(sites);

        holder_add_account(item, holding->account);
        json_add_integer(item, "bytes", holding->bytes);
        json_add_integer(item, "blocks", holding->blocks);
        holdings_add_site(item, subject->sitebook, holding->site, true);
    }
    if (ranking->count > most)
        json_add_integer(object, "sites_omitted", (int64_t)(ranking->count - most));
}

cJSON *holdings_describe(struct subject *subject, size_t most_sites)
{
    if (!subject->ledger || !subject_refresh(subject))
        return NULL;

    cJSON *object = cJSON_CreateObject();
    struct table *holdings = holdings_read(subject, ANY_ACCOUNT, BY_BYTES);
    struct ranking ranking = holdings_rank(subject, holdings, NULL);

    holder_describe(object, &subject->holder, &subject->state);
    holdings_add_ranking(object, subject, &ranking, most_sites);
    free(ranking.items);
    table_free(holdings);
    return object;
}
