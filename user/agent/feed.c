#include "agent/feed.h"

#include <bpf/libbpf.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "probe/loads.h"

/* Every exec on the node makes records, so they are read in batches. */
#define BATCHING (5 * MILLISECOND)
#define MAX_PENDING 65536
#define TICK_BATCH 512
/* libbpf reads a ring for as long as it is being written. */
#define TICKS_AT_ONCE 65536

struct feed {
    struct kernel *kernel;
    struct feed_handlers handlers;
    struct ring_buffer *rings;
    struct loads *loads;
    struct event **sources;
    size_t source_count;
    struct event *timer;
    uint64_t drained_at;
    bool lost_mappings;
    size_t ticks_read, tick_count;
    struct tick ticks[TICK_BATCH]; /* of one process */
    size_t count;
    struct news *pending[MAX_PENDING];
};

static void queue(struct feed *feed, struct news *news, enum loss loss)
{
    if (news && feed->count < MAX_PENDING) {
        feed->pending[feed->count++] = news;
        return;
    }
    news_free(news);
    kernel_count_loss(feed->kernel, loss, 1);
    feed->lost_mappings |= loss == LOSS_MAPPING_RING;
}

static int on_record(void *context, void *record, size_t size)
{
    struct observation *observation = observation_new(record, size);
    struct news *news =
        observation ? news_new(NEWS_OBSERVED, observation->event.who.pid, observation->event.time_ns) : NULL;

    if (news)
        news->observation = observation;
    else
        free(observation);
    queue(context, news, LOSS_EVENT_RING);
    return 0;
}

static int on_site(void *context, void *record, size_t size)
{
    const struct site_sample *sample = record;

    queue(context, news_of_data(NEWS_SITE, sample->pid, sample->time_ns, record, size), LOSS_SITE_RING);
    return 0;
}

/* A batch has the time of its last tick, so that it follows the stacks of its sites. */
static void queue_ticks(struct feed *feed)
{
    const struct tick *last = feed->ticks + feed->tick_count - 1;

    if (feed->tick_count)
        queue(
            feed,
            news_of_data(NEWS_TICKS, last->pid, last->time_ns, feed->ticks, feed->tick_count * sizeof(*last)),
            LOSS_TICK_RING);
    feed->tick_count = 0;
}

static int on_tick(void *context, void *record, size_t size)
{
    struct feed *feed = context;
    const struct tick *tick = record;

    if (feed->handlers.take_tick) {
        feed->handlers.take_tick(feed->handlers.context, tick);
    } else {
        if (feed->tick_count == TICK_BATCH || feed->ticks->pid != tick->pid)
            queue_ticks(feed);
        feed->ticks[feed->tick_count++] = *tick;
    }
    return ++feed->ticks_read < TICKS_AT_ONCE || tick->time_ns <= feed->drained_at ? 0 : -EAGAIN;
}

static void on_mapped(void *context, uint32_t pid, const struct mapping *mapping)
{
    queue(context, news_of_mapping(pid, mapping), LOSS_MAPPING_RING);
}

static void on_execed(void *context, uint32_t pid, uint64_t time)
{
    queue(context, news_new(NEWS_EXECED, pid, time), LOSS_MAPPING_RING);
}

static void on_lost(void *context, uint64_t count)
{
    struct feed *feed = context;

    kernel_count_loss(feed->kernel, LOSS_MAPPING_RING, count);
    feed->lost_mappings = true;
}

static int by_time(const void *a, const void *b)
{
    uint64_t first = (*(struct news *const *)a)->time;
    uint64_t second = (*(struct news *const *)b)->time;

    return (first > second) - (first < second);
}

static void drain_soon(struct feed *feed)
{
    if (!evtimer_pending(feed->timer, NULL))
        evtimer_add(feed->timer, &(struct timeval){.tv_usec = BATCHING / 1000});
}

void feed_drain(struct feed *feed)
{
    /* What comes after this moment may have a predecessor in a ring that has been read already. */
    uint64_t cutoff = feed->drained_at = clock_now();
    size_t done = 0;

    feed->ticks_read = 0;
    ring_buffer__consume(feed->rings);
    queue_ticks(feed);
    loads_drain(feed->loads);
    qsort(feed->pending, feed->count, sizeof(struct news *), by_time);
    while (done < feed->count && feed->pending[done]->time <= cutoff)
        feed->handlers.deliver(feed->handlers.context, feed->pending[done++]);
    feed->count -= done;
    memmove(feed->pending, feed->pending + done, feed->count * sizeof(struct news *));
    if (feed->count)
        drain_soon(feed);
    if (feed->lost_mappings)
        feed->handlers.mappings_lost(feed->handlers.context);
    feed->lost_mappings = false;
}

static void on_urgent(evutil_socket_t fd, short what, void *context)
{
    feed_drain(context);
}

static void on_routine(evutil_socket_t fd, short what, void *context)
{
    struct feed *feed = context;

    if (clock_now() - feed->drained_at >= BATCHING)
        feed_drain(feed);
    else
        drain_soon(feed);
}

static int listen_to_all(struct feed *feed, struct event_base *loop)
{
    size_t cpus = 0;

    while (loads_fd(feed->loads, cpus) >= 0)
        cpus++;
    feed->timer = evtimer_new(loop, on_urgent, feed);
    feed->sources = calloc(cpus + 1, sizeof(struct event *));
    if (!feed->timer || !feed->sources)
        return -ENOMEM;
    for (size_t i = 0; i <= cpus; i++) {
        int fd = i < cpus ? loads_fd(feed->loads, i) : ring_buffer__epoll_fd(feed->rings);
        struct event *source =
            event_new(loop, fd, EV_READ | EV_PERSIST, i < cpus ? on_routine : on_urgent, feed);

        if (!source)
            return -ENOMEM;
        feed->sources[feed->source_count++] = source;
        if (event_add(source, NULL))
            return -EIO;
    }
    return 0;
}

static int open_rings(struct feed *feed, struct event_base *loop, struct error *error)
{
    struct loads_handlers handlers = {on_mapped, on_execed, on_lost, feed};
    int result = loads_new(&handlers, &feed->loads, error);

    if (result)
        return result;
    feed->rings = ring_buffer__new(kernel_map(feed->kernel, "faults"), on_record, feed, NULL);
    if (!feed->rings || ring_buffer__add(feed->rings, kernel_map(feed->kernel, "events"), on_record, feed) ||
        ring_buffer__add(feed->rings, kernel_map(feed->kernel, "site_samples"), on_site, feed) ||
        ring_buffer__add(feed->rings, kernel_map(feed->kernel, "ticks"), on_tick, feed))
        result = -errno;
    if (!result)
        result = listen_to_all(feed, loop);
    return result ? error_set(error, -result, "cannot read the kernel's events: %s", strerror(-result)) : 0;
}

int feed_new(struct event_base *loop, struct kernel *kernel, const struct feed_handlers *handlers,
             struct feed **feed, struct error *error)
{
    struct feed *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->kernel = kernel;
    made->handlers = *handlers;

    int result = open_rings(made, loop, error);

    if (result)
        feed_free(made);
    else
        *feed = made;
    return result;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    for (size_t i = 0; i < feed->source_count; i++)
        event_free(feed->sources[i]);
    for (size_t i = 0; i < feed->count; i++)
        news_free(feed->pending[i]);
    if (feed->timer)
        event_free(feed->timer);
    free(feed->sources);
    ring_buffer__free(feed->rings);
    loads_free(feed->loads);
    free(feed);
}
