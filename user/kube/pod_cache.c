#include "kube/pod_cache.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/hash_table.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "kube/pod.h"
#include "target/container_runtime.h"

#define MAX_RECORDS 4096
#define REMEMBER_FOR (15 * MINUTE)
#define LOOK_UP_TIMEOUT (20 * MILLISECOND)

struct container_record {
    struct container container;
    bool is_read;
    uint64_t used_at;
};

struct pod_record {
    struct pod pod;
    uint64_t gone_at;
};

struct pod_cache {
    const char *host_root;
    pthread_mutex_t lock;
    pthread_cond_t has_read;
    struct hash_table *containers, *pods;
    struct work_queue queue;
    unsigned busy;
    int change_fd;
};

struct look_up {
    struct work_item item;
    struct container container;
};

static void fill(char *slot, size_t size, const char *text)
{
    if (*text)
        text_copy(slot, size, text);
}

#define FILL(array, text) fill(array, sizeof(array), text)

static void merge_container(struct container *known, const struct container *more)
{
    FILL(known->name, more->name);
    FILL(known->image, more->image);
    FILL(known->namespace, more->namespace);
    FILL(known->pod, more->pod);
    FILL(known->pod_uid, more->pod_uid);
}

static void forget_container(void *table, void *item)
{
    if (clock_now() - ((struct container_record *)item)->used_at > REMEMBER_FOR)
        hash_table_remove(table, item);
}

static void forget_pod(void *table, void *item)
{
    const struct pod_record *record = item;

    if (record->gone_at &&
        (clock_now() - record->gone_at > REMEMBER_FOR || hash_table_count(table) >= MAX_RECORDS))
        hash_table_remove(table, item);
}

/* The table compares every byte of a key, so the text is padded with zeros. */
static void *find(const struct hash_table *table, const char *text)
{
    char key[sizeof(((struct container *)NULL)->id)] = "";

    memcpy(key, text, strnlen(text, sizeof(key) - 1));
    return *key ? hash_table_find(table, key) : NULL;
}

static struct container_record *obtain_container(struct pod_cache *cache, const char *id)
{
    struct container_record *record = find(cache->containers, id);
    struct container key = {0};

    TEXT_COPY(key.id, id);
    if (!record)
        hash_table_visit(cache->containers, forget_container, cache->containers);
    if (!record && *id && hash_table_count(cache->containers) < MAX_RECORDS)
        record = hash_table_obtain(cache->containers, key.id);
    if (record)
        record->used_at = clock_now();
    return record;
}

static bool read_container(void *context, struct work_item *item)
{
    struct pod_cache *cache = context;
    AUTO_FREE struct look_up *look_up = (struct look_up *)item;
    uint64_t began = clock_now();
    bool is_known = container_runtime_describe(cache->host_root, &look_up->container);

    pthread_mutex_lock(&cache->lock);
    struct container_record *record = obtain_container(cache, look_up->container.id);
    if (record) {
        merge_container(&record->container, &look_up->container);
        record->is_read = true;
    }
    pthread_cond_broadcast(&cache->has_read);
    pthread_mutex_unlock(&cache->lock);
    if (is_known && clock_now() - began > LOOK_UP_TIMEOUT / 2)
        eventfd_write(cache->change_fd, 1);
    return true;
}

struct pod_cache *pod_cache_new(const char *host_root)
{
    struct pod_cache *cache = calloc(1, sizeof(*cache));

    if (!cache)
        return NULL;
    cache->host_root = host_root;
    pthread_mutex_init(&cache->lock, NULL);
    clock_condition_init(&cache->has_read);
    work_queue_init(&cache->queue, read_container, cache, &cache->busy);
    cache->change_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    cache->containers =
        hash_table_new(sizeof(((struct container *)NULL)->id), sizeof(struct container_record));
    cache->pods = hash_table_new(sizeof(((struct pod *)NULL)->uid), sizeof(struct pod_record));
    if (cache->change_fd >= 0 && cache->containers && cache->pods)
        return cache;
    pod_cache_free(cache);
    return NULL;
}

void pod_cache_free(struct pod_cache *cache)
{
    /* A thread that is stuck in a file system still uses the cache. */
    if (!cache || __atomic_load_n(&cache->busy, __ATOMIC_ACQUIRE))
        return;
    hash_table_free(cache->containers);
    hash_table_free(cache->pods);
    close_fd(&cache->change_fd);
    free(cache);
}

void pod_cache_look_up(struct pod_cache *cache, const char *container)
{
    struct timespec deadline = clock_timespec(clock_now() + LOOK_UP_TIMEOUT);

    if (!cache || !*container)
        return;
    pthread_mutex_lock(&cache->lock);
    struct container_record *record = obtain_container(cache, container);
    struct look_up *look_up = record && !record->is_read && work_queue_backlog(&cache->queue) < MAX_RECORDS
                                  ? calloc(1, sizeof(*look_up))
                                  : NULL;
    if (look_up) {
        TEXT_COPY(look_up->container.id, container);
        work_queue_post(&cache->queue, &look_up->item);
        while (!record->is_read && !pthread_cond_timedwait(&cache->has_read, &cache->lock, &deadline))
            continue;
    }
    pthread_mutex_unlock(&cache->lock);
}

struct search {
    const struct identity *identity;
    const struct pod_record *found;
};

static void match_by_name(void *context, void *item)
{
    struct search *search = context;
    const struct pod_record *record = item;

    if (strcmp(record->pod.name, search->identity->pod) == 0 &&
        strcmp(record->pod.namespace, search->identity->namespace) == 0 &&
        (!search->found || !record->gone_at))
        search->found = record;
}

void pod_cache_identify(struct pod_cache *cache, struct identity *identity)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    struct container_record *record = find(cache->containers, identity->container);
    if (record) {
        record->used_at = clock_now();
        FILL(identity->container_name, record->container.name);
        FILL(identity->image, record->container.image);
        FILL(identity->namespace, record->container.namespace);
        FILL(identity->pod, record->container.pod);
        FILL(identity->pod_uid, record->container.pod_uid);
    }

    /* Older releases of containerd record a pod's name and not its UID. */
    struct search search = {identity, find(cache->pods, identity->pod_uid)};
    if (!*identity->pod_uid && *identity->namespace)
        hash_table_visit(cache->pods, match_by_name, &search);
    if (search.found)
        pod_identify(&search.found->pod, identity);
    pthread_mutex_unlock(&cache->lock);
}

static void note_container(void *cache, const struct container *container)
{
    struct container_record *record = obtain_container(cache, container->id);

    if (record)
        merge_container(&record->container, container);
}

void pod_cache_note_pod(struct pod_cache *cache, const cJSON *object, bool is_deleted)
{
    struct pod pod;

    pod_read(&pod, object);
    pthread_mutex_lock(&cache->lock);
    hash_table_visit(cache->pods, forget_pod, cache->pods);
    struct pod_record *record = *pod.uid ? hash_table_obtain(cache->pods, pod.uid) : NULL;
    bool has_changed =
        record && (!*record->pod.name || record->pod.pod_options.opts_out != pod.pod_options.opts_out ||
                   record->pod.pod_options.levels != pod.pod_options.levels ||
                   record->pod.is_misspelt != pod.is_misspelt);
    if (record)
        *record = (struct pod_record){.pod = pod, .gone_at = is_deleted ? clock_now() : 0};
    pod_visit_containers(&pod, object, note_container, cache);
    pthread_mutex_unlock(&cache->lock);
    if (has_changed && pod.is_misspelt)
        log_line("pod %s/%s has an annotation that is not understood, so it is never held: " ANNOTATION_WATCH
                 " is true or false, and " ANNOTATION_ESCALATE " is as --escalate",
                 pod.namespace, pod.name);
    if (has_changed)
        eventfd_write(cache->change_fd, 1);
}

static void mark_gone(void *context, void *item)
{
    struct pod_record *record = item;

    record->gone_at = record->gone_at ?: clock_now();
}

void pod_cache_mark_stale(struct pod_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    hash_table_visit(cache->pods, mark_gone, NULL);
    pthread_mutex_unlock(&cache->lock);
}

int pod_cache_fd(const struct pod_cache *cache)
{
    return cache->change_fd;
}

void pod_cache_acknowledge(struct pod_cache *cache)
{
    eventfd_t count;

    eventfd_read(cache->change_fd, &count);
}
