#include "fleet/census.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/mailbox.h"
#include "base/table.h"
#include "base/text.h"
#include "fleet/pod.h"
#include "target/runtime.h"

#define MAX_RECORDS 4096
#define REMEMBER_FOR (15 * MINUTE)
#define LOOK_UP_PATIENCE (20 * MILLISECOND)

struct container_record {
    struct container container;
    bool is_read;
    uint64_t used_at;
};

struct pod_record {
    struct pod pod;
    uint64_t gone_at;
};

struct census {
    const char *host_root;
    pthread_mutex_t lock;
    pthread_cond_t has_read;
    struct table *containers, *pods;
    struct mailbox mailbox;
    unsigned busy;
    int changes;
};

struct look_up {
    struct letter letter;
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
        table_remove(table, item);
}

static void forget_pod(void *table, void *item)
{
    const struct pod_record *record = item;

    if (record->gone_at &&
        (clock_now() - record->gone_at > REMEMBER_FOR || table_count(table) >= MAX_RECORDS))
        table_remove(table, item);
}

/* Keys are compared whole, and a text may have anything after its end. */
static void *find(const struct table *table, const char *text)
{
    char key[sizeof(((struct container *)NULL)->id)] = "";

    memcpy(key, text, strnlen(text, sizeof(key) - 1));
    return *key ? table_find(table, key) : NULL;
}

static struct container_record *obtain_container(struct census *census, const char *id)
{
    struct container_record *record = find(census->containers, id);
    struct container key = {0};

    TEXT_COPY(key.id, id);
    if (!record)
        table_visit(census->containers, forget_container, census->containers);
    if (!record && *id && table_count(census->containers) < MAX_RECORDS)
        record = table_obtain(census->containers, key.id);
    if (record)
        record->used_at = clock_now();
    return record;
}

static bool read_container(void *context, struct letter *letter)
{
    struct census *census = context;
    AUTO_FREE struct look_up *look_up = (struct look_up *)letter;
    uint64_t began = clock_now();
    bool is_known = runtime_describe(census->host_root, &look_up->container);

    pthread_mutex_lock(&census->lock);
    struct container_record *record = obtain_container(census, look_up->container.id);
    if (record) {
        merge_container(&record->container, &look_up->container);
        record->is_read = true;
    }
    pthread_cond_broadcast(&census->has_read);
    pthread_mutex_unlock(&census->lock);
    if (is_known && clock_now() - began > LOOK_UP_PATIENCE / 2)
        eventfd_write(census->changes, 1);
    return true;
}

struct census *census_new(const char *host_root)
{
    struct census *census = calloc(1, sizeof(*census));

    if (!census)
        return NULL;
    census->host_root = host_root;
    pthread_mutex_init(&census->lock, NULL);
    pthread_cond_init(&census->has_read, NULL);
    mailbox_init(&census->mailbox, read_container, census, &census->busy);
    census->changes = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    census->containers = table_new(sizeof(((struct container *)NULL)->id), sizeof(struct container_record));
    census->pods = table_new(sizeof(((struct pod *)NULL)->uid), sizeof(struct pod_record));
    if (census->changes >= 0 && census->containers && census->pods)
        return census;
    census_free(census);
    return NULL;
}

void census_free(struct census *census)
{
    /* A thread that is stuck in a file system still uses it. */
    if (!census || __atomic_load_n(&census->busy, __ATOMIC_ACQUIRE))
        return;
    table_free(census->containers);
    table_free(census->pods);
    close_fd(&census->changes);
    free(census);
}

void census_look_up(struct census *census, const char *container)
{
    struct timespec deadline = clock_timespec(clock_now() + LOOK_UP_PATIENCE);

    if (!census || !*container)
        return;
    pthread_mutex_lock(&census->lock);
    struct container_record *record = obtain_container(census, container);
    struct look_up *look_up = record && !record->is_read && mailbox_backlog(&census->mailbox) < MAX_RECORDS
                                  ? calloc(1, sizeof(*look_up))
                                  : NULL;
    if (look_up) {
        TEXT_COPY(look_up->container.id, container);
        mailbox_post(&census->mailbox, &look_up->letter);
        while (!record->is_read &&
               !pthread_cond_clockwait(&census->has_read, &census->lock, CLOCK_MONOTONIC, &deadline))
            continue;
    }
    pthread_mutex_unlock(&census->lock);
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

void census_identify(struct census *census, struct identity *identity)
{
    if (!census)
        return;
    pthread_mutex_lock(&census->lock);
    struct container_record *record = find(census->containers, identity->container);
    if (record) {
        record->used_at = clock_now();
        FILL(identity->container_name, record->container.name);
        FILL(identity->image, record->container.image);
        FILL(identity->namespace, record->container.namespace);
        FILL(identity->pod, record->container.pod);
        FILL(identity->pod_uid, record->container.pod_uid);
    }

    /* Older releases of containerd record a pod's name and not its UID. */
    struct search search = {identity, find(census->pods, identity->pod_uid)};
    if (!*identity->pod_uid && *identity->namespace)
        table_visit(census->pods, match_by_name, &search);
    if (search.found)
        pod_identify(&search.found->pod, identity);
    pthread_mutex_unlock(&census->lock);
}

static void note_container(void *census, const struct container *container)
{
    struct container_record *record = obtain_container(census, container->id);

    if (record)
        merge_container(&record->container, container);
}

void census_note_pod(struct census *census, const cJSON *object, bool is_deleted)
{
    struct pod pod;

    pod_read(&pod, object);
    pthread_mutex_lock(&census->lock);
    table_visit(census->pods, forget_pod, census->pods);
    struct pod_record *record = *pod.uid ? table_obtain(census->pods, pod.uid) : NULL;
    bool is_news = record && (!*record->pod.name || record->pod.wishes.opts_out != pod.wishes.opts_out ||
                              record->pod.wishes.steps != pod.wishes.steps ||
                              record->pod.is_misspelt != pod.is_misspelt);
    if (record)
        *record = (struct pod_record){.pod = pod, .gone_at = is_deleted ? clock_now() : 0};
    pod_visit_containers(&pod, object, note_container, census);
    pthread_mutex_unlock(&census->lock);
    if (is_news && pod.is_misspelt)
        log_line("pod %s/%s has an annotation that is not understood, so it is never held: " ANNOTATION_WATCH
                 " is true or false, and " ANNOTATION_ESCALATE " is as --escalate",
                 pod.namespace, pod.name);
    if (is_news)
        eventfd_write(census->changes, 1);
}

static void doubt_pod(void *context, void *item)
{
    struct pod_record *record = item;

    record->gone_at = record->gone_at ?: clock_now();
}

void census_doubt_pods(struct census *census)
{
    pthread_mutex_lock(&census->lock);
    table_visit(census->pods, doubt_pod, NULL);
    pthread_mutex_unlock(&census->lock);
}

int census_fd(const struct census *census)
{
    return census->changes;
}

void census_acknowledge(struct census *census)
{
    eventfd_t count;

    eventfd_read(census->changes, &count);
}
