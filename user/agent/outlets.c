#include "agent/outlets.h"

#include <inttypes.h>
#include <string.h>

#include "agent/exporter.h"
#include "agent/metrics.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "fleet/herald.h"
#include "fleet/webhook.h"
#include "format/exposition.h"

#define LONGEST_SILENCE (30 * SECOND)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

struct outlets {
    struct services *services;
    const struct fleet_settings *settings; /* those in force */
    bool is_for_command;
    char node[254];
    uint64_t started, beaten_at;
    bool is_ready, has_bad_config;
    struct tally *tally;
    struct herald *herald;
    struct cluster *cluster;
    struct courier *webhook;
    struct exporter *exporter;
};

static bool write_metrics(void *context, FILE *out)
{
    struct outlets *outlets = context;
    struct vitals vitals = {
        .services = outlets->services,
        .tally = outlets->tally,
        .node = outlets->node,
        .started = outlets->started,
        .is_ready = LOAD(outlets->is_ready),
        .has_bad_config = LOAD(outlets->has_bad_config),
        .dropped_notices = herald_dropped(outlets->herald),
        .webhook = LOAD(outlets->webhook),
        .cluster = outlets->cluster ? cluster_health(outlets->cluster) : (struct cluster_health){0},
    };

    metrics_write(out, &vitals);
    return true;
}

static bool write_health(void *context, FILE *out)
{
    struct outlets *outlets = context;
    bool is_well = LOAD(outlets->beaten_at) + LONGEST_SILENCE > clock_now();

    fputs(is_well ? "ok\n" : "the event loop is stuck\n", out);
    return is_well;
}

/* It is ready without the API server and the webhook, since it records all the same. */
static bool write_readiness(void *context, FILE *out)
{
    struct outlets *outlets = context;

    if (LOAD(outlets->is_ready))
        return write_health(context, out);
    fputs("starting\n", out);
    return false;
}

static const struct page pages[] = {
    {"/metrics", EXPOSITION_TYPE, write_metrics},
    {"/healthz", "text/plain", write_health},
    {"/readyz", "text/plain", write_readiness},
    {NULL, NULL, NULL},
};

static int send_to_webhook(void *context, struct http *http, const cJSON *summary, struct http_answer *answer,
                           struct error *error)
{
    const struct fleet_settings *settings = LOAD(((struct outlets *)context)->settings);
    struct webhook webhook = {settings->webhook, settings->webhook_token, settings->is_alertmanager};

    return webhook.url ? webhook_send(&webhook, http, summary, answer, error)
                       : error_set(error, ENOENT, "no webhook is set");
}

/* An agent for one command may share its state directory with the node's, but not its messages. */
static int prepare_webhook(struct outlets *outlets, const struct fleet_settings *settings,
                           struct error *error)
{
    char name[32] = "webhook";
    struct courier_options options = {outlets->services->state_dir, name, send_to_webhook, outlets};
    struct courier *made;

    if (settings->webhook && settings->webhook_token && access(settings->webhook_token, R_OK))
        return error_errno(error, "--webhook-token %s", settings->webhook_token);
    if (!settings->webhook || outlets->webhook)
        return 0;
    if (outlets->is_for_command)
        snprintf(name, sizeof(name), "webhook-%016" PRIx64, text_hash(HASH_START, settings->webhook));

    int result = courier_new(&options, &made, error);
    if (!result)
        STORE(outlets->webhook, made);
    return result;
}

int outlets_change(struct outlets *outlets, const struct fleet_settings *settings, struct error *error)
{
    bool stays =
        outlets->exporter && settings->listen && strcmp(settings->listen, outlets->settings->listen) == 0;
    struct exporter *exporter = stays ? outlets->exporter : NULL;
    int result = prepare_webhook(outlets, settings, error);

    if (result || (!stays && settings->listen &&
                   (result = exporter_new(settings->listen, pages, outlets, &exporter, error))))
        return result;
    if (exporter && !outlets->exporter)
        herald_recall(outlets->herald);
    if (!stays)
        exporter_free(outlets->exporter);
    outlets->exporter = exporter;
    STORE(outlets->settings, settings);
    herald_set_webhook(outlets->herald, settings->webhook ? outlets->webhook : NULL);
    if (outlets->webhook)
        courier_retry(outlets->webhook);
    return 0;
}

static int start(struct outlets *outlets, const struct fleet_settings *settings, struct error *error)
{
    struct services *services = outlets->services;
    struct cluster_options cluster = {settings->kube_api,       settings->kube_credentials,
                                      settings->node,           services->state_dir,
                                      settings->sets_condition, settings->believes_jobs};
    int result;

    TEXT_COPY(outlets->node, settings->node);
    if (!settings->node)
        gethostname(outlets->node, sizeof(outlets->node) - 1);
    if (access(settings->host_root, X_OK))
        return error_errno(error, "--host-root %s", settings->host_root);
    if (!(services->census = census_new(settings->host_root)) || !(outlets->tally = tally_new()))
        return error_set(error, ENOMEM, "out of memory");
    if (settings->has_kubernetes &&
        (result = cluster_new(&cluster, services->census, &outlets->cluster, error)))
        return result;
    outlets->herald = herald_new(&(struct herald_options){outlets->tally, outlets->cluster, services->store,
                                                          !outlets->is_for_command});
    return outlets->herald ? outlets_change(outlets, settings, error)
                           : error_set(error, ENOMEM, "out of memory");
}

int outlets_new(const struct settings *settings, struct services *services, struct outlets **outlets,
                struct error *error)
{
    struct outlets *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    *made = (struct outlets){.services = services,
                             .settings = &settings->fleet,
                             .is_for_command = settings->command,
                             .started = clock_to_wall(clock_now()),
                             .beaten_at = clock_now()};

    int result = start(made, &settings->fleet, error);
    if (result)
        outlets_free(made);
    else
        *outlets = made;
    return result;
}

void outlets_free(struct outlets *outlets)
{
    if (!outlets)
        return;
    exporter_free(outlets->exporter);
    if (!herald_free(outlets->herald))
        return log_line("the disk is stuck, so the last incidents may not be announced");
    courier_dismiss(outlets->webhook);
    cluster_free(outlets->cluster);
    courier_free(outlets->webhook);
    tally_free(outlets->tally);
    census_free(outlets->services->census);
    outlets->services->census = NULL;
    free(outlets);
}

struct docket_listener outlets_listener(struct outlets *outlets)
{
    return (struct docket_listener){herald_hear, outlets->herald};
}

void outlets_note_reload(struct outlets *outlets, bool was_good)
{
    STORE(outlets->has_bad_config, !was_good);
}

void outlets_set_ready(struct outlets *outlets)
{
    if (outlets)
        STORE(outlets->is_ready, true);
}

void outlets_beat(struct outlets *outlets)
{
    if (outlets)
        STORE(outlets->beaten_at, clock_now());
}
