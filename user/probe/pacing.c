#include "probe/pacing.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/work_queue.h"

#define CROWD 32
#define WAIT_FOR_EACH (2 * MILLISECOND)
/* Once the node is no longer crowded, this many groups of probes are removed in parallel. */
#define BATCH 256

/* The probes of one process that has left. */
struct removal {
    struct work_item item;
    bool is_alive;
    size_t count;
    struct uprobes *groups[];
};

struct pacing {
    struct work_queue removals;
    bool is_paused; /* atomic */
    pthread_mutex_t
        closing;          /* held while one process's probes are removed, so that a fork waits for no more */
    pthread_mutex_t lock; /* for the fields below */
    size_t living;        /* processes that have probes and may still run */
    size_t backlog;       /* processes that have left, and whose probes are not removed yet */
};

static size_t read_count(struct pacing *pacing, const size_t *count)
{
    pthread_mutex_lock(&pacing->lock);
    size_t value = *count;
    pthread_mutex_unlock(&pacing->lock);
    return value;
}

static void count_removed(struct pacing *pacing, size_t processes, size_t living)
{
    pthread_mutex_lock(&pacing->lock);
    pacing->backlog -= processes;
    pacing->living -= living;
    pthread_mutex_unlock(&pacing->lock);
}

static bool is_paused(const struct pacing *pacing)
{
    return __atomic_load_n(&pacing->is_paused, __ATOMIC_RELAXED);
}

static bool remove_batch(void *context, struct work_item *item)
{
    struct pacing *pacing = context;
    struct uprobes *groups[2 * BATCH];
    size_t count = 0, processes = 0, living = 0;

    while (is_paused(pacing))
        clock_sleep(10 * MILLISECOND);
    do {
        struct removal *removal = (struct removal *)item;
        for (size_t i = 0; i < removal->count; i++)
            groups[count++] = removal->groups[i];
        processes++;
        living += removal->is_alive;
        free(removal);
    } while (count < BATCH && read_count(pacing, &pacing->living) <= CROWD &&
             (item = work_queue_take(&pacing->removals)));
    pacing_free_probes(pacing, groups, count);
    count_removed(pacing, processes, living);
    return true;
}

struct pacing *pacing_new(void)
{
    struct pacing *pacing = calloc(1, sizeof(*pacing));

    if (pacing) {
        pthread_mutex_init(&pacing->lock, NULL);
        pthread_mutex_init(&pacing->closing, NULL);
        work_queue_init(&pacing->removals, remove_batch, pacing, NULL);
    }
    return pacing;
}

void pacing_pause(struct pacing *pacing)
{
    if (pacing)
        __atomic_store_n(&pacing->is_paused, true, __ATOMIC_RELAXED);
}

void pacing_free(struct pacing *pacing)
{
    if (!pacing)
        return;

    size_t living = read_count(pacing, &pacing->living);
    if (living > CROWD)
        log_line("everything is stored; taking the probes out of %zu processes, one after another", living);
    __atomic_store_n(&pacing->is_paused, false, __ATOMIC_RELAXED);
    work_queue_wait(&pacing->removals, UINT64_MAX);
    free(pacing);
}

/* The wait means that a short-lived process on a crowded node is never probed, so removals do not pile up. */
bool pacing_join(struct pacing *pacing, const struct target *target, bool may_wait)
{
    size_t living = read_count(pacing, &pacing->living);
    uint64_t until = living >= CROWD ? target->ids.born_ns + living * WAIT_FOR_EACH : 0;

    while (may_wait && !is_paused(pacing) &&
           (clock_now() < until || read_count(pacing, &pacing->backlog) > CROWD))
        if (target_ends_within(target, 20))
            return false;
    pthread_mutex_lock(&pacing->lock);
    pacing->living++;
    pthread_mutex_unlock(&pacing->lock);
    return true;
}

void pacing_free_probes(struct pacing *pacing, struct uprobes **groups, size_t count)
{
    pthread_mutex_lock(&pacing->closing);
    bool is_crowded = read_count(pacing, &pacing->living) > CROWD;
    if (is_crowded)
        uprobes_free_all(groups, count);
    pthread_mutex_unlock(&pacing->closing);
    if (!is_crowded)
        uprobes_free_all(groups, count);
}

void pacing_leave(struct pacing *pacing, const struct target *target, struct uprobes **groups, size_t count)
{
    bool is_alive = target_is_alive(target);

    pthread_mutex_lock(&pacing->lock);
    pacing->living -= !is_alive;
    pacing->backlog++;
    bool queues = pacing->living > CROWD && count <= BATCH;
    pthread_mutex_unlock(&pacing->lock);

    struct removal *removal = queues ? malloc(sizeof(*removal) + count * sizeof(struct uprobes *)) : NULL;
    if (!removal) {
        uprobes_free_all(groups, count);
        return count_removed(pacing, 1, is_alive);
    }
    *removal = (struct removal){.is_alive = is_alive};
    for (size_t i = 0; i < count; i++)
        if (groups[i])
            removal->groups[removal->count++] = groups[i];
    work_queue_post(&pacing->removals, &removal->item);
}

size_t pacing_count(struct pacing *pacing)
{
    return read_count(pacing, &pacing->living);
}
