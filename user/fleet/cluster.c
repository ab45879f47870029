#include "fleet/cluster.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/draft.h"
#include "base/text.h"
#include "fleet/events.h"
#include "fleet/pod_watch.h"
#include "report/summary.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define CONDITION_KEY "condition"

struct cluster {
    struct api_server server;
    struct census *census;
    struct pod_watch *pods;
    struct skew *skew;
    struct courier *events, *condition;
    bool believes_jobs;
};

/* The API server may have been away when the incident was filed. */
static void complete(struct cluster *cluster, cJSON *summary)
{
    cJSON *process = json_member(summary, "process");
    struct identity identity = {0};
    struct skew_reading skew;

    TEXT_COPY(identity.pod_uid, json_text(process, "pod_uid"));
    TEXT_COPY(identity.namespace, json_text(process, "namespace"));
    TEXT_COPY(identity.pod, json_text(process, "pod"));
    census_identify(cluster->census, &identity);

    const char *const members[][2] = {{"namespace", identity.namespace},
                                      {"pod", identity.pod},
                                      {"pod_uid", identity.pod_uid},
                                      {"workload", identity.owner}};
    for (size_t i = 0; i < COUNT(members); i++) {
        cJSON_DeleteItemFromObjectCaseSensitive(process, members[i][0]);
        json_add_text(process, members[i][0], members[i][1]);
    }
    if (!skew_read(cluster->skew, &skew))
        return;
    cJSON_DeleteItemFromObjectCaseSensitive(summary, "clock");
    cJSON *clock = cJSON_AddObjectToObject(summary, "clock");
    json_add_integer(clock, "offset_ms", skew.offset / (int64_t)MILLISECOND);
    json_add_integer(clock, "error_ms", (int64_t)(skew.error / MILLISECOND) + 1);
}

static int send_object(struct cluster *cluster, struct http *http, const char *path, const cJSON *object,
                       bool is_patch, struct http_answer *answer, struct error *error)
{
    AUTO_FREE char *body = cJSON_PrintUnformatted(object);
    struct http_request request = {.method = is_patch ? "PATCH" : "POST",
                                   .url = path,
                                   .body = body,
                                   .content_type =
                                       is_patch ? "application/strategic-merge-patch+json" : NULL};
    int result = body ? api_send(&cluster->server, http, request, answer, error)
                      : error_set(error, ENOMEM, "out of memory");

    return answer->status == 400 || answer->status == 413 || answer->status == 422 ? -EBADMSG : result;
}

static int send_event(void *context, struct http *http, const cJSON *message, struct http_answer *answer,
                      struct error *error)
{
    struct cluster *cluster = context;
    AUTO_JSON cJSON *summary = cJSON_Duplicate(message, true);
    const cJSON *process = json_member(summary, "process");
    char path[256];

    complete(cluster, summary);
    if (json_member(process, "pod_uid") && !json_member(process, "namespace") &&
        !pod_watch_is_connected(cluster->pods))
        return error_set(error, EAGAIN, "its pod's name is not known until the API server answers");

    AUTO_JSON cJSON *event = events_write(summary, cluster->server.node);
    const cJSON *metadata = json_member(event, "metadata");
    int length =
        snprintf(path, sizeof(path), "/api/v1/namespaces/%.63s/events", json_text(metadata, "namespace"));
    int result = send_object(cluster, http, path, event, false, answer, error);

    if (answer->status == 404 || (answer->status == 403 && strstr(answer->body, "NamespaceTerminating")))
        return -EBADMSG;
    if (answer->status != 409)
        return result;
    snprintf(path + length, sizeof(path) - length, "/%s", json_text(metadata, "name"));
    return send_object(cluster, http, path, event, true, answer, error);
}

static int send_condition(void *context, struct http *http, const cJSON *message, struct http_answer *answer,
                          struct error *error)
{
    struct cluster *cluster = context;
    AUTO_JSON cJSON *patch = events_write_condition(message);
    char path[320];

    snprintf(path, sizeof(path), "/api/v1/nodes/%s/status", cluster->server.node);
    return send_object(cluster, http, path, patch, true, answer, error);
}

/* A fault outlasts the agent, and is taken to be mended when the node has been restarted. */
static void clear_condition_once_a_boot(struct cluster *cluster, const char *state_dir)
{
    AUTO_BUFFER struct buffer boot = {0};
    AUTO_BUFFER struct buffer cleared = {0};
    AUTO_JSON cJSON *all_is_well = cJSON_CreateObject();
    AUTO_DRAFT struct draft draft = {0};
    char path[PATH_MAX];
    struct error error;

    snprintf(path, sizeof(path), "%s/outbox/boot", state_dir);
    if (file_read(AT_FDCWD, BOOT_ID, 64, &boot) ||
        (!file_read(AT_FDCWD, path, 64, &cleared) && strcmp(boot.data, cleared.data) == 0) ||
        !courier_post(cluster->condition, CONDITION_KEY, all_is_well))
        return;
    if (draft_open(&draft, path, 0600, &error) || fputs(boot.data, draft.stream) < 0 ||
        draft_commit(&draft, &error))
        log_line("the next agent will clear the node's condition again: cannot write %s", path);
}

int cluster_new(const struct cluster_options *options, struct census *census, struct cluster **cluster,
                struct error *error)
{
    struct cluster *made = calloc(1, sizeof(*made));
    struct courier_options events = {options->state_dir, "events", send_event, made};
    struct courier_options condition = {options->state_dir, "condition", send_condition, made};
    int result;

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->census = census;
    made->believes_jobs = options->believes_jobs;
    if ((result = api_locate(&made->server, options->url, options->credentials, options->node, error)) ||
        (result = pod_watch_new(&made->server, census, &made->pods, error)) ||
        (result = skew_new(&made->server, &made->skew, error)) ||
        (result = courier_new(&events, &made->events, error)) ||
        (options->sets_condition && (result = courier_new(&condition, &made->condition, error)))) {
        cluster_free(made);
        return result;
    }
    if (made->condition)
        clear_condition_once_a_boot(made, options->state_dir);
    *cluster = made;
    return 0;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    courier_dismiss(cluster->condition);
    courier_free(cluster->events);
    courier_free(cluster->condition);
    skew_free(cluster->skew);
    pod_watch_free(cluster->pods);
    free(cluster);
}

void cluster_post_event(struct cluster *cluster, const cJSON *summary)
{
    const cJSON *process = json_member(summary, "process");
    const char *pod = json_text(process, json_member(process, "pod_uid") ? "pod_uid" : "pod");
    bool has_pod = json_member(process, "namespace") || json_member(process, "pod_uid");
    char key[64];

    snprintf(key, sizeof(key), "%s-%016" PRIx64, json_text(summary, "id"),
             text_hash(HASH_START, has_pod ? pod : ""));
    if (has_pod || summary_is_hardware(summary))
        courier_post(cluster->events, key, summary);
}

static bool kernel_blames_hardware(const cJSON *incident)
{
    const cJSON *line;

    cJSON_ArrayForEach (line, json_member(incident, "kernel_log"))
        if (cJSON_IsTrue(json_member(line, "hardware")))
            return true;
    return false;
}

/* Other tenants' jobs may be drained for the condition, and a job can make its driver return any code. */
void cluster_post_condition(struct cluster *cluster, const cJSON *incident, const cJSON *summary)
{
    if (cluster->condition && summary_is_hardware(summary) &&
        (cluster->believes_jobs || kernel_blames_hardware(incident)))
        courier_post(cluster->condition, CONDITION_KEY, summary);
}

struct cluster_health cluster_health(struct cluster *cluster)
{
    struct cluster_health health = {.is_connected = pod_watch_is_connected(cluster->pods),
                                    .events = cluster->events,
                                    .condition = cluster->condition};

    health.knows_skew = skew_read(cluster->skew, &health.skew);
    return health;
}
