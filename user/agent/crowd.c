#include "agent/crowd.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"

/* More probed processes than this are a crowd. */
#define CROWD 32
#define WAIT_FOR_EACH (2 * MILLISECOND)
/* How many groups are closed side by side once the crowd has gone. */
#define BATCH 256

struct leftovers {
    struct leftovers *next;
    bool is_alive;
    size_t count;
    struct uprobes *groups[];
};

struct crowd {
    pthread_mutex_t lock;
    pthread_cond_t drained;
    pthread_mutex_t closing; /* held for one process's probes, so that a fork waits for those at most */
    size_t living;           /* processes that have probes and may still run */
    size_t backlog;          /* processes that have left, and whose probes are not out yet */
    struct leftovers *queue;
    bool has_closer;
    uint64_t turn_at;
};

struct crowd *crowd_new(void)
{
    struct crowd *crowd = calloc(1, sizeof(*crowd));

    if (crowd) {
        pthread_mutex_init(&crowd->lock, NULL);
        pthread_mutex_init(&crowd->closing, NULL);
        pthread_cond_init(&crowd->drained, NULL);
    }
    return crowd;
}

void crowd_free(struct crowd *crowd)
{
    if (!crowd)
        return;
    pthread_mutex_lock(&crowd->lock);
    if (crowd->living > CROWD)
        log_line("everything is stored; taking the probes out of %zu processes, one after another",
                 crowd->living);
    while (crowd->has_closer)
        pthread_cond_wait(&crowd->drained, &crowd->lock);
    pthread_mutex_unlock(&crowd->lock);
    free(crowd);
}

static size_t read_count(struct crowd *crowd, const size_t *count)
{
    pthread_mutex_lock(&crowd->lock);
    size_t value = *count;
    pthread_mutex_unlock(&crowd->lock);
    return value;
}

/* So in a crowd a short-lived process is not probed at all, and no backlog grows. */
bool crowd_join(struct crowd *crowd, const struct target *target)
{
    size_t living = read_count(crowd, &crowd->living);
    uint64_t until = living >= CROWD ? target->who.born_ns + living * WAIT_FOR_EACH : 0;

    while (clock_now() < until || read_count(crowd, &crowd->backlog) > CROWD)
        if (target_ends_within(target, 20))
            return false;
    pthread_mutex_lock(&crowd->lock);
    crowd->living++;
    pthread_mutex_unlock(&crowd->lock);
    return true;
}

void crowd_free_probes(struct crowd *crowd, struct uprobes **groups, size_t count)
{
    pthread_mutex_lock(&crowd->closing);
    bool is_crowded = read_count(crowd, &crowd->living) > CROWD;
    if (is_crowded)
        uprobes_free_all(groups, count);
    pthread_mutex_unlock(&crowd->closing);
    if (!is_crowded)
        uprobes_free_all(groups, count);
}

static void *close_queued(void *argument)
{
    struct crowd *crowd = argument;

    pthread_mutex_lock(&crowd->lock);
    while (crowd->queue) {
        struct uprobes *groups[BATCH];
        size_t count = 0, processes = 0, living = 0;

        while (crowd->queue && count + crowd->queue->count <= BATCH &&
               (!processes || crowd->living <= CROWD)) {
            struct leftovers *leftovers = crowd->queue;

            crowd->queue = leftovers->next;
            for (size_t i = 0; i < leftovers->count; i++)
                groups[count++] = leftovers->groups[i];
            processes++;
            living += leftovers->is_alive;
            free(leftovers);
        }
        pthread_mutex_unlock(&crowd->lock);
        crowd_free_probes(crowd, groups, count);
        pthread_mutex_lock(&crowd->lock);
        crowd->backlog -= processes;
        crowd->living -= living;
    }
    crowd->has_closer = false;
    pthread_cond_broadcast(&crowd->drained);
    pthread_mutex_unlock(&crowd->lock);
    return NULL;
}

/* Under the lock. Returns whether a thread will close them. */
static bool enqueue(struct crowd *crowd, bool is_alive, struct uprobes **groups, size_t count)
{
    struct leftovers *leftovers =
        count <= BATCH ? malloc(sizeof(*leftovers) + count * sizeof(struct uprobes *)) : NULL;
    pthread_t closer;

    if (leftovers && !crowd->has_closer && pthread_create(&closer, NULL, close_queued, crowd) == 0)
        crowd->has_closer = pthread_detach(closer) == 0;
    if (!leftovers || !crowd->has_closer) {
        free(leftovers);
        return false;
    }
    *leftovers = (struct leftovers){.next = crowd->queue, .is_alive = is_alive};
    for (size_t i = 0; i < count; i++)
        if (groups[i])
            leftovers->groups[leftovers->count++] = groups[i];
    crowd->queue = leftovers;
    return true;
}

void crowd_leave(struct crowd *crowd, const struct target *target, struct uprobes **groups, size_t count)
{
    bool is_alive = target_is_alive(target);

    pthread_mutex_lock(&crowd->lock);
    crowd->living -= !is_alive;
    crowd->backlog++;
    bool is_queued = crowd->living > CROWD && enqueue(crowd, is_alive, groups, count);
    pthread_mutex_unlock(&crowd->lock);
    if (is_queued)
        return;

    uprobes_free_all(groups, count);
    pthread_mutex_lock(&crowd->lock);
    crowd->living -= is_alive;
    crowd->backlog--;
    pthread_mutex_unlock(&crowd->lock);
}

bool crowd_take_turn(struct crowd *crowd)
{
    uint64_t now = clock_now();

    pthread_mutex_lock(&crowd->lock);
    bool is_due = crowd->living <= CROWD || now >= crowd->turn_at + crowd->living * WAIT_FOR_EACH;
    if (is_due)
        crowd->turn_at = now;
    pthread_mutex_unlock(&crowd->lock);
    return is_due;
}

uint64_t crowd_round(struct crowd *crowd, uint64_t period)
{
    size_t living = read_count(crowd, &crowd->living);

    return living > CROWD ? living * period / CROWD : period;
}
