#include "agent/shortage.h"

#include <string.h>

#include "agent/holdings.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "probe/ledger_maps.h"

/* A batch-size finder is refused again and again; looking takes no more than this part of the time. */
#define REST_FACTOR 20
#define CHEAP_LOOK (10 * MILLISECOND)

static void consider(struct block_list *list, const struct range *range, bool by_size)
{
    size_t place = list->count;

    while (place && (by_size ? range->size > list->items[place - 1].size
                             : range->time_ns > list->items[place - 1].time_ns))
        place--;
    if (place == LISTED_BLOCKS)
        return;
    list->count += list->count < LISTED_BLOCKS;
    memmove(list->items + place + 1, list->items + place, (list->count - place - 1) * sizeof(*range));
    list->items[place] = *range;
}

static void count_block(void *context, void *item)
{
    struct shortage *shortage = context;
    const struct range *range = item;

    if (range->flags & CALL_MAPPING || range->owner.account != shortage->refusal.account ||
        range->time_ns > shortage->refusal.time_ns)
        return;
    consider(&shortage->largest, range, true);
    consider(&shortage->newest, range, false);
    holdings_add(shortage->holdings, &(struct holding){range->site, range->owner.account,
                                                       (int64_t)range->size, 1, (int64_t)range->size});
}

static void gather(void *ranges, const struct range *range)
{
    struct range *copy = table_obtain(ranges, range);

    if (copy)
        *copy = *range;
}

static void restore_freed(struct table *ranges, const struct process_state *later, uint64_t time)
{
    for (size_t i = 0; i < FREED_RANGES && i < later->freed_count; i++) {
        struct range range = later->freed[i].range;
        bool was_live = range.time_ns > time;

        range.time_ns = later->freed[i].born_ns;
        range.site = later->freed[i].born_site;
        if (was_live)
            gather(ranges, &range);
    }
}

/* The process has run on since, so what it has freed meanwhile is put back. */
static void count_blocks(struct shortage *shortage, const struct process_state *later)
{
    restore_freed(shortage->ranges, later, shortage->refusal.time_ns);
    shortage->holdings = holdings_new();
    table_visit(shortage->ranges, count_block, shortage);
    table_free(shortage->ranges);
    shortage->ranges = NULL;
}

static void look(struct shortage *shortage, const struct subject *subject)
{
    const struct refusal *refusal = &subject->state.refusal;
    struct kernel *kernel = subject->services->kernel;
    uint64_t began = clock_now();
    struct process_state later;

    shortage_clear(shortage);
    shortage->refusal = *refusal;
    if ((shortage->ranges = table_new(offsetof(struct range, site), sizeof(struct range))))
        ledger_maps_visit_ranges(kernel, &subject->state, gather, shortage->ranges);
    if (shortage->ranges && kernel_read_process(kernel, subject->target.who.pid, &later) == 0 &&
        later.ledger == subject->ledger)
        count_blocks(shortage, &later);
    room_measure(&shortage->room, subject, refusal->account, refusal->live_bytes);

    uint64_t spent = clock_now() - began;
    shortage->not_before = spent > CHEAP_LOOK ? began + REST_FACTOR * spent : 0;
}

void shortage_note(struct shortage *shortage, const struct subject *subject)
{
    if (clock_now() >= shortage->not_before)
        look(shortage, subject);
}

static void add_blocks(cJSON *oom, const char *name, const struct block_list *list,
                       const struct subject *subject, uint64_t time)
{
    cJSON *blocks = cJSON_AddArrayToObject(oom, name);

    for (const struct range *range = list->items; range < list->items + list->count; range++) {
        cJSON *block = json_append_object(blocks);

        json_add_address(block, range->flags & CALL_HANDLE ? "handle" : "address", range->address);
        json_add_integer(block, "bytes", (int64_t)range->size);
        json_add_milliseconds(block, "age_ms", range->time_ns, time);
        holdings_add_site(block, subject->sitebook, range->site, false);
    }
}

static void add_request(cJSON *oom, const struct refusal *refusal)
{
    cJSON *allocator = refusal->pool_size ? cJSON_AddObjectToObject(oom, "allocator") : NULL;

    holder_add_account(oom, refusal->account);
    if (refusal->size)
        json_add_integer(oom, "request_bytes", (int64_t)refusal->size);
    json_add_integer(oom, "live_bytes", refusal->live_bytes);
    if (!allocator)
        return;
    json_add_integer(allocator, "request_bytes", (int64_t)refusal->pool_size);
    json_add_integer(allocator, "allocated_bytes", (int64_t)refusal->pool_allocated);
    json_add_integer(allocator, "reserved_bytes", (int64_t)refusal->pool_reserved);
}

void shortage_explain(struct shortage *shortage, const struct subject *subject, struct casualty *casualty)
{
    const struct refusal *refusal = &subject->state.refusal;
    struct room *room = &shortage->room;

    if (shortage->refusal.time_ns != refusal->time_ns)
        look(shortage, subject);
    if (shortage->ranges)
        count_blocks(shortage, &subject->state);
    room_ask_driver(room, subject, refusal->account);

    cJSON *oom = cJSON_AddObjectToObject(casualty_details(casualty), "device_oom");
    add_request(oom, refusal);
    if (room->capacity)
        json_add_integer(oom, "capacity_bytes", (int64_t)room->capacity);
    json_add_text(oom, "partial", holder_flaw(&subject->holder, &subject->state));
    add_blocks(oom, "largest", &shortage->largest, subject, refusal->time_ns);
    add_blocks(oom, "newest", &shortage->newest, subject, refusal->time_ns);
    json_sort(room->holders, "bytes");
    if (cJSON_AddItemToObject(oom, "holders", room->holders))
        room->holders = NULL;

    struct ranking ranking = holdings_rank(subject, shortage->holdings, NULL);
    holdings_add_ranking(casualty->details, subject, &ranking, SITES_IN_AN_INCIDENT);
    free(ranking.items);
    casualty->stacks = sitebook_stack(subject->sitebook, refusal->site);
    subject_set_account(subject, casualty, refusal->account);
    shortage_clear(shortage);
}

void shortage_clear(struct shortage *shortage)
{
    table_free(shortage->ranges);
    table_free(shortage->holdings);
    room_clear(&shortage->room);
    *shortage = (struct shortage){0};
}
