#include "agent/vigil.h"

#include "agent/watch.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define MAX_STALLS 1024
#define LONGEST_PERIOD (15 * SECOND)

struct rank {
    struct watch *watch;
    struct watch_status status;
};

struct stalled_job {
    uint64_t job;
    uint64_t wave;
    struct stall stall;
    bool is_seen; /* in this tick */
};

struct vigil {
    struct roster *roster;
    uint64_t hang_after;
    uint64_t waves;
    struct rank *ranks; /* during a tick */
    size_t rank_count;
    size_t count;
    struct stalled_job stalled[MAX_STALLS];
};

struct vigil *vigil_new(struct roster *roster, uint64_t hang_after)
{
    struct vigil *vigil = calloc(1, sizeof(*vigil));

    if (vigil) {
        vigil->roster = roster;
        vigil->hang_after = hang_after;
    }
    return vigil;
}

void vigil_set_patience(struct vigil *vigil, uint64_t hang_after)
{
    vigil->hang_after = hang_after;
}

void vigil_free(struct vigil *vigil)
{
    free(vigil);
}

uint64_t vigil_period(uint64_t hang_after)
{
    return hang_after / 8 < LONGEST_PERIOD ? hang_after / 8 : LONGEST_PERIOD;
}

static void gather(void *context, struct watch *watch)
{
    struct vigil *vigil = context;
    struct watch_status status = watch_status(watch);

    if (status.is_rank)
        vigil->ranks[vigil->rank_count++] = (struct rank){watch, status};
}

static int by_job(const void *a, const void *b)
{
    uint64_t first = ((const struct rank *)a)->status.job;
    uint64_t second = ((const struct rank *)b)->status.job;

    return (first > second) - (first < second);
}

static void tell_ranks(const struct rank *ranks, size_t count, uint64_t wave, struct stall stall)
{
    struct standstill standstill = {.wave = wave, .ranks = count, .stall = stall, .declared_at = clock_now()};

    for (size_t i = 0; i < count; i++) {
        struct news *news = news_new(NEWS_STALL, 0, 0);
        if (news)
            news->standstill = standstill;
        watch_tell(ranks[i].watch, news);
    }
}

static void judge_job(struct vigil *vigil, const struct rank *ranks, size_t count, struct pulse *pulses)
{
    struct stalled_job *known = vigil->stalled;

    for (size_t i = 0; i < count; i++)
        pulses[i] = ranks[i].status.pulse;
    struct stall stall = hang_judge(pulses, count, clock_now(), vigil->hang_after);
    while (known < vigil->stalled + vigil->count && known->job != ranks->status.job)
        known++;
    if (known == vigil->stalled + vigil->count) {
        if (!stall.state || vigil->count == MAX_STALLS)
            return;
        vigil->stalled[vigil->count++] =
            (struct stalled_job){.job = ranks->status.job, .wave = ++vigil->waves};
    }
    known->is_seen = stall.state != STALL_NONE;
    if (!stall.state || stall.state > known->stall.state) {
        known->stall = stall;
        tell_ranks(ranks, count, known->wave, stall);
    }
}

void vigil_tick(struct vigil *vigil)
{
    size_t room = roster_size(vigil->roster) + 1;
    AUTO_FREE struct rank *ranks = calloc(room, sizeof(*ranks));
    AUTO_FREE struct pulse *pulses = calloc(room, sizeof(*pulses));

    if (!ranks || !pulses)
        return;
    vigil->ranks = ranks;
    vigil->rank_count = 0;
    roster_visit(vigil->roster, gather, vigil);
    qsort(ranks, vigil->rank_count, sizeof(*ranks), by_job);
    for (size_t first = 0, end = 0; first < vigil->rank_count; first = end) {
        while (end < vigil->rank_count && ranks[end].status.job == ranks[first].status.job)
            end++;
        judge_job(vigil, ranks + first, end - first, pulses);
    }
    for (size_t i = vigil->count; i-- > 0;) {
        if (vigil->stalled[i].is_seen)
            vigil->stalled[i].is_seen = false;
        else
            vigil->stalled[i] = vigil->stalled[--vigil->count];
    }
    roster_tell_all(vigil->roster, NEWS_EXAM);
}
