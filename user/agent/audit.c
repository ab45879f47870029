#include "agent/audit.h"

#include <string.h>

#include "agent/holdings.h"
#include "agent/room.h"
#include "base/cleanup.h"
#include "detect/leak.h"
#include "target/unwind.h"

struct climb {
    struct leak_detector detector;
    struct table *floors[3]; /* by site, at the latest rises, newest first */
    bool has_found;
};

void audit_keep_sample(struct audit *audit, struct observation *sample)
{
    free(audit->sample);
    audit->sample = sample;
}

static void ask_for_sample(const struct subject *subject, const struct table *holdings,
                           const struct table *before)
{
    struct ranking ranking = holdings_rank(subject, holdings, before);

    kernel_request_sample(subject->services->kernel, subject->target.who.pid,
                          ranking.count ? ranking.items->site : 0);
    free(ranking.items);
}

/* A sample has the whole native stack and the Python one; a site's key stands for a part of one of them. */
static void take_stack(const struct audit *audit, const struct subject *subject, uint64_t site,
                       struct casualty *casualty)
{
    uint64_t identity = sitebook_identity(subject->sitebook, site);

    if (audit->sample &&
        (!identity || identity == sitebook_identity(subject->sitebook, audit->sample->event.address)))
        subject_take_stacks(subject, audit->sample, NULL, clock_now() + UNWIND_TIME, casualty);
    if (!casualty->stacks.count)
        casualty->stacks = sitebook_stack(subject->sitebook, site);
}

/* Emptying a cache of one or two segments looks no different from having none, but for who frees. */
static bool frees_from_cache(const struct subject *subject)
{
    const struct process_state *state = &subject->state;
    struct stacks stacks =
        sitebook_stack(subject->sitebook, state->freed[(state->freed_count - 1) % FREED_RANGES].range.site);
    const struct stack *stack = stacks.items;
    bool found = false;

    for (size_t i = 0; stack && i < stack->count + stack->python_count && !found; i++) {
        const char *function = stack->count ? stack->frames[i].function : stack->python[i].function;
        found = strstr(function, "empty_cache") || strstr(function, "emptyCache");
    }
    stacks_free(&stacks);
    return found;
}

static void file_churn(struct audit *audit, struct inquiry *inquiry, const struct finding *finding)
{
    struct subject *subject = inquiry->subject;
    struct casualty *casualty = subject_as_casualty(subject, FINDING_CHURN, clock_now());
    struct table *allocations = holdings_read(subject, ANY_ACCOUNT, BY_ALLOCATIONS);
    struct ranking ranking = holdings_rank(subject, allocations, audit->allocations);

    if (casualty) {
        casualty->churn = finding->churn;
        if (casualty->churn.pattern == CHURN_UNCACHED && frees_from_cache(subject))
            casualty->churn.pattern = CHURN_CACHE_EMPTYING;
        take_stack(audit, subject, ranking.count ? ranking.items->site : 0, casualty);
        inquiry_file(inquiry, casualty);
    }
    casualty_free(casualty);
    free(ranking.items);
    table_free(allocations);
}

static void judge_churn(struct audit *audit, struct inquiry *inquiry, uint64_t now)
{
    struct subject *subject = inquiry->subject;
    struct finding finding;
    enum churn_verdict verdict = churn_judge(&audit->churn, &subject->state.memory, now, &finding);

    if (verdict == CHURN_FOUND)
        file_churn(audit, inquiry, &finding);
    table_free(audit->allocations);
    audit->allocations =
        verdict == CHURN_SUSPECTED ? holdings_read(subject, ANY_ACCOUNT, BY_ALLOCATIONS) : NULL;
    if (verdict == CHURN_SUSPECTED)
        ask_for_sample(subject, audit->allocations, NULL);
}

static void add_time_left(cJSON *leak, const struct subject *subject, unsigned account,
                          const struct leak_rate *rate)
{
    struct room room = {0};

    room_measure(&room, subject, account, subject->state.accounts[account].bytes.live);
    room_ask_driver(&room, subject, account);
    if (room.capacity) {
        int64_t left = (int64_t)room.capacity > room.used ? (int64_t)room.capacity - room.used : 0;
        json_add_integer(leak, "capacity_bytes", (int64_t)room.capacity);
        json_add_integer(leak, "free_bytes", left);
        json_add_integer(leak, "seconds_until_full", (int64_t)((double)left / rate->bytes_per_second));
    }
    room_clear(&room);
}

static void add_leak(struct casualty *casualty, const struct subject *subject, unsigned account,
                     const struct leak_detector *detector, const struct leak_rate *rate)
{
    cJSON *leak = cJSON_AddObjectToObject(casualty_details(casualty), "leak");

    holder_add_account(leak, account);
    cJSON_AddNumberToObject(leak, "bytes_per_second", rate->bytes_per_second);
    json_add_integer(leak, "grown_bytes", rate->grown_bytes);
    json_add_milliseconds(leak, "duration_ms", 0, rate->span);
    if (account != ACCOUNT_PINNED)
        add_time_left(leak, subject, account, rate);

    cJSON *floors = cJSON_AddArrayToObject(leak, "floors");
    for (const struct leak_point *point = detector->climb; point < detector->climb + detector->count;
         point++) {
        cJSON *item = json_append_object(floors);
        json_add_milliseconds(item, "offset_ms", casualty->time, point->time);
        json_add_integer(item, "bytes", point->floor);
    }
}

static void file_leak(struct audit *audit, struct inquiry *inquiry, unsigned account,
                      const struct leak_rate *rate)
{
    struct subject *subject = inquiry->subject;
    const struct climb *climb = audit->climbs[account];
    const struct scrutiny *scrutiny = account == ACCOUNT_PINNED ? &(struct scrutiny){0} : &audit->scrutiny;
    struct casualty *casualty = subject_as_casualty(subject, FINDING_LEAK, clock_now());

    if (!casualty)
        return;
    struct ranking ranking = holdings_rank(subject, climb->floors[0], climb->floors[2]);
    subject_set_account(subject, casualty, account);
    add_leak(casualty, subject, account, &climb->detector, rate);
    holdings_add_ranking(casualty->details, subject, &ranking, SITES_IN_AN_INCIDENT);
    if (scrutiny->report && casualty->details)
        cJSON_AddItemToObject(casualty->details, "tensors", cJSON_Duplicate(scrutiny->report, true));
    take_stack(audit, subject,
               scrutiny->has_leak ? scrutiny->leaking_site
               : ranking.count    ? ranking.items->site
                                  : 0,
               casualty);
    inquiry_file(inquiry, casualty);
    casualty_free(casualty);
    free(ranking.items);
}

static void forget_floors(struct climb *climb)
{
    for (size_t i = 0; climb && i < COUNT(climb->floors); i++) {
        table_free(climb->floors[i]);
        climb->floors[i] = NULL;
    }
}

static void judge_leak(struct audit *audit, struct inquiry *inquiry, unsigned account, uint64_t now)
{
    struct subject *subject = inquiry->subject;
    const struct process_state *state = &subject->state;
    struct climb *climb = audit->climbs[account];
    struct leak_point point = {now,
                               kernel_floor_of(subject->services->kernel, &state->accounts[account].bytes),
                               state->memory.allocs, state->memory.frees, state->progress};
    bool tensors_leak = audit->scrutiny.has_leak && account != ACCOUNT_PINNED;
    struct leak_rate rate;
    enum leak_verdict verdict = leak_judge(&climb->detector, &point, tensors_leak, &rate);

    if (verdict == LEAK_QUIET)
        return;
    table_free(climb->floors[2]);
    memmove(climb->floors + 1, climb->floors, 2 * sizeof(struct table *));
    climb->floors[0] = holdings_read(subject, account, BY_FLOOR);
    if (verdict == LEAK_SUSPECTED) {
        ask_for_sample(subject, climb->floors[0], climb->floors[2]);
        scrutiny_begin(&audit->scrutiny, subject, account);
    } else if (verdict == LEAK_FOUND && !scrutiny_is_under_way(&audit->scrutiny)) {
        file_leak(audit, inquiry, account, &rate);
        climb->has_found = true;
        forget_floors(climb);
    }
}

void audit_end_window(struct audit *audit, struct inquiry *inquiry, uint64_t probed_time)
{
    struct subject *subject = inquiry->subject;
    const struct process_state *state = &subject->state;
    uint64_t now = clock_now();

    if (!subject->ledger || !subject_refresh(subject))
        return;
    if (probed_time > audit->churn.since)
        judge_churn(audit, inquiry, probed_time);

    /* Blocks that the ledger knows may be taking the place of ones that it never saw. */
    bool is_blind = holder_flaw(&subject->holder, state) || state->memory.unmatched != audit->unmatched;
    audit->unmatched = state->memory.unmatched;
    for (unsigned account = 0; account < ACCOUNTS; account++) {
        struct climb **climb = &audit->climbs[account];

        if (!state->accounts[account].is_used || (!*climb && !(*climb = calloc(1, sizeof(**climb)))))
            continue;
        if (is_blind)
            leak_start_over(&(*climb)->detector);
        else if (!(*climb)->has_found)
            judge_leak(audit, inquiry, account, now);
    }
}

void audit_clear(struct audit *audit)
{
    for (size_t account = 0; account < ACCOUNTS; account++) {
        forget_floors(audit->climbs[account]);
        free(audit->climbs[account]);
    }
    table_free(audit->allocations);
    free(audit->sample);
    scrutiny_clear(&audit->scrutiny);
    *audit = (struct audit){0};
}
