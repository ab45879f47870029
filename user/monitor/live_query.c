#include "monitor/live_query.h"

#include <malloc.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/work_queue.h"
#include "store/json.h"
#include "verdict/text.h"

#define STORE_TIME (5 * SECOND)
#define NAMED_PIDS 8

struct live_query {
    struct work_item item;
    struct work_queue queue;
    struct live_query_limits limits;
    int socket;
    pthread_mutex_t lock; /* for the fields below */
    pthread_cond_t answered;
    struct array awaited; /* of pids */
    bool is_sent;
    cJSON *items;
    size_t job_count;
    struct incident *jobs[MAX_PROCESSES];
};

struct live_query *live_query_new(int socket)
{
    struct live_query *query = calloc(1, sizeof(*query));

    if (!query) {
        close(socket);
        return NULL;
    }
    query->socket = socket;
    query->items = cJSON_CreateArray();
    pthread_mutex_init(&query->lock, NULL);
    clock_condition_init(&query->answered);
    return query;
}

/* The sender or the last monitor to answer, whichever is later, frees the query. */
static void unlock_and_free_if_over(struct live_query *query)
{
    bool is_over = query->is_sent && !query->awaited.count;

    pthread_mutex_unlock(&query->lock);
    if (!is_over)
        return;
    for (size_t i = 0; i < query->job_count; i++)
        incident_free(query->jobs[i]);
    cJSON_Delete(query->items);
    free(query->awaited.items);
    free(query);
}

struct live_query *live_query_expect(struct live_query *query, uint32_t pid)
{
    pthread_mutex_lock(&query->lock);
    uint32_t *slot = array_append(&query->awaited, sizeof(pid), MAX_PROCESSES + 1);
    if (slot)
        *slot = pid;
    pthread_mutex_unlock(&query->lock);
    return slot ? query : NULL;
}

void live_query_done(struct live_query *query, uint32_t pid)
{
    if (!query)
        return;
    pthread_mutex_lock(&query->lock);
    uint32_t *pids = query->awaited.items;
    size_t place = 0;
    while (pids[place] != pid)
        place++;
    pids[place] = pids[--query->awaited.count];
    pthread_cond_signal(&query->answered);
    unlock_and_free_if_over(query);
}

void live_query_add_member(struct live_query *query, struct member *member)
{
    size_t place = 0;

    pthread_mutex_lock(&query->lock);
    while (place < query->job_count && incident_first(query->jobs[place])->job != member->job)
        place++;
    if (place == query->job_count && (query->jobs[place] = incident_new()))
        query->job_count++;
    if (place < query->job_count)
        incident_add(query->jobs[place], member);
    else
        member_free(member);
    pthread_mutex_unlock(&query->lock);
}

void live_query_add_item(struct live_query *query, cJSON *item)
{
    pthread_mutex_lock(&query->lock);
    if (!cJSON_AddItemToArray(query->items, item))
        cJSON_Delete(item);
    pthread_mutex_unlock(&query->lock);
}

/* The item has the shape of a job with no ranks, so that a reader of `stuck --json` need not know of it. */
static void add_unanswered(struct live_query *query)
{
    cJSON *item = json_append_object(query->items);
    cJSON *array = cJSON_AddArrayToObject(item, "unanswered");
    const uint32_t *pids = query->awaited.items;
    struct verdict text = {0};
    size_t count = 0;

    verdict_say(&text, "The agent is busy or stuck with");
    for (size_t i = 0; i < query->awaited.count; i++) {
        if (!pids[i])
            continue;
        json_add_integer(array, NULL, pids[i]);
        if (count++ < NAMED_PIDS)
            verdict_say(&text, "%s pid %u", count > 1 ? "," : "", pids[i]);
    }
    if (count > NAMED_PIDS)
        verdict_say(&text, " and %zu more", count - NAMED_PIDS);
    verdict_say(&text, "%s, as during a debugger's attach or on a dead mount, and gave up waiting.",
                count ? "" : " its own work");
    json_add_text(item, "summary", text.summary);
    cJSON_AddArrayToObject(item, "groups");
    cJSON_AddArrayToObject(item, "processes");
}

static bool wait_and_send(void *context, struct work_item *item)
{
    struct live_query *query = context;
    uint64_t deadline = clock_now() + query->limits.total;

    pthread_mutex_lock(&query->lock);
    for (int timed_out = 0; query->awaited.count && !timed_out;) {
        uint64_t next = clock_now() + query->limits.silence;
        struct timespec until = clock_timespec(next < deadline ? next : deadline);
        timed_out = pthread_cond_timedwait(&query->answered, &query->lock, &until);
    }
    for (size_t i = 0; i < query->job_count; i++)
        cJSON_AddItemToArray(query->items, incident_json_of_ranks(query->jobs[i]));
    if (query->awaited.count)
        add_unanswered(query);
    char *text = cJSON_PrintUnformatted(query->items);
    /* The JSON refers to the members' evidence, which a late answer could replace. */
    cJSON_Delete(query->items);
    query->items = NULL;
    pthread_mutex_unlock(&query->lock);

    if (query->limits.correlator)
        correlator_wait(query->limits.correlator, clock_now() + STORE_TIME);
    if (text)
        file_write(query->socket, text, strlen(text));
    close(query->socket);
    /* An answer about hundreds of processes takes megabytes, which free() would keep. */
    free(text);
    malloc_trim(0);

    pthread_mutex_lock(&query->lock);
    query->is_sent = true;
    unlock_and_free_if_over(query);
    return false;
}

void live_query_send(struct live_query *query, const struct live_query_limits *limits)
{
    query->limits = *limits;
    work_queue_init(&query->queue, wait_and_send, query, limits->busy);
    work_queue_post(&query->queue, &query->item);
}
