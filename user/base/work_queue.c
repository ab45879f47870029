#include "base/work_queue.h"

#include "base/clock.h"
#include "base/error.h"

#define THREAD_STACK (1 << 20)

void work_queue_init(struct work_queue *queue, work_handler *handle, void *context, unsigned *busy)
{
    *queue = (struct work_queue){.handle = handle, .context = context};
    queue->busy = busy;
    pthread_mutex_init(&queue->lock, NULL);
    clock_condition_init(&queue->idle);
}

static struct work_item *take(struct work_queue *queue, bool ends_thread_if_empty)
{
    pthread_mutex_lock(&queue->lock);
    struct work_item *item = queue->first;
    if (item) {
        queue->first = item->next;
        queue->count--;
    } else if (ends_thread_if_empty) {
        queue->has_thread = false;
        pthread_cond_broadcast(&queue->idle);
    }
    pthread_mutex_unlock(&queue->lock);
    return item;
}

struct work_item *work_queue_take(struct work_queue *queue)
{
    return take(queue, false);
}

static void add_to_busy(unsigned *busy, int change)
{
    if (busy)
        __atomic_add_fetch(busy, change, __ATOMIC_ACQ_REL);
}

static void *work(void *argument)
{
    struct work_queue *queue = argument;
    unsigned *busy = queue->busy;

    for (struct work_item *item; (item = take(queue, true)) && queue->handle(queue->context, item);)
        continue;
    add_to_busy(busy, -1);
    return NULL;
}

static bool start_thread(struct work_queue *queue)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    add_to_busy(queue->busy, 1);

    bool started = pthread_create(&thread, &attributes, work, queue) == 0;

    pthread_attr_destroy(&attributes);
    if (!started) {
        add_to_busy(queue->busy, -1);
        log_line("cannot start a thread; some work waits for the next event");
    }
    return started;
}

void work_queue_post(struct work_queue *queue, struct work_item *item)
{
    item->next = NULL;
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = item;
    queue->last = item;
    queue->count++;
    if (!queue->has_thread)
        queue->has_thread = start_thread(queue);
    pthread_mutex_unlock(&queue->lock);
}

size_t work_queue_backlog(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);

    size_t count = queue->count;

    pthread_mutex_unlock(&queue->lock);
    return count;
}

bool work_queue_wait(struct work_queue *queue, uint64_t deadline)
{
    struct timespec until = clock_timespec(deadline);

    pthread_mutex_lock(&queue->lock);
    if (queue->first && !queue->has_thread)
        queue->has_thread = start_thread(queue);
    while (queue->has_thread && !pthread_cond_timedwait(&queue->idle, &queue->lock, &until))
        continue;
    bool is_done = !queue->has_thread && !queue->first;
    pthread_mutex_unlock(&queue->lock);
    return is_done;
}
