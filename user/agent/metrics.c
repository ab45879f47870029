#include "agent/metrics.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>

#include "agent/log_queue.h"
#include "agent/process_metrics.h"
#include "base/cleanup.h"
#include "format/prometheus.h"
#include "store/json.h"
#include "store/summary.h"

struct metric;

struct scrape {
    FILE *out;
    const struct metrics_sources *sources;
    const struct metric *metric; /* that is being written */
};

struct metric {
    const char *name;
    void (*write)(struct scrape *scrape);
    const char *help;
};

static void put(const struct scrape *scrape, const char *label, const char *text, double value)
{
    struct labels labels = {0};

    labels_add(&labels, label, text);
    prometheus_sample(scrape->out, scrape->metric->name, labels.text, value);
}

#define SCALAR(name, applies, value)                                                                         \
    static void name(struct scrape *scrape)                                                                  \
    {                                                                                                        \
        const struct metrics_sources *sources __attribute__((unused)) = scrape->sources;                     \
        if (applies)                                                                                         \
            put(scrape, "", "", (double)(value));                                                            \
    }

static double seconds_on_cpu(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / SECOND;
}

static double resident_bytes(void)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *pages = file_read(AT_FDCWD, "/proc/self/statm", 256, &text) ? NULL : strchr(text.data, ' ');

    return pages ? strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

SCALAR(write_start, true, (double)sources->started / SECOND)
SCALAR(write_cpu, true, seconds_on_cpu())
SCALAR(write_memory, true, resident_bytes())
SCALAR(write_ready, true, sources->is_ready)
SCALAR(write_blind, true, sources->services->why_no_results != NULL)
SCALAR(write_off, true, services_are_off(sources->services))
SCALAR(write_activity_checks, true, __atomic_load_n(&sources->services->activity_checks, __ATOMIC_RELAXED))
SCALAR(write_config, true, !sources->has_bad_config)
SCALAR(write_dropped_notices, true, sources->dropped_notices)
SCALAR(write_dropped_lines, true, log_queue_dropped())
SCALAR(write_store_failing, true, store_is_failing(sources->services->store))
SCALAR(write_connected, sources->kube.events, sources->kube.is_connected)
SCALAR(write_skew, sources->kube.knows_skew, (double)sources->kube.clock_skew.offset / SECOND)

static void write_build(struct scrape *scrape)
{
    struct labels labels = {0};

    labels_add(&labels, "version", FAULTLINE_VERSION);
    labels_add(&labels, "node", scrape->sources->node);
    prometheus_sample(scrape->out, scrape->metric->name, labels.text, 1);
}

static void write_losses(struct scrape *scrape)
{
    uint64_t losses[LOSS_KINDS];

    kernel_read_losses(scrape->sources->services->kernel, losses);
    for (enum loss cause = 0; cause < LOSS_KINDS; cause++)
        put(scrape, "cause", incident_json_loss_name(cause), (double)losses[cause]);
}

static void put_count(void *scrape, const char *kind, uint64_t count)
{
    put(scrape, "kind", kind, (double)count);
}

static void write_counts(struct scrape *scrape)
{
    incident_counters_visit(scrape->sources->counters, put_count, scrape);
}

static void put_recent(void *context, const cJSON *summary)
{
    const struct scrape *scrape = context;
    const cJSON *process = json_member(summary, "process");
    const struct kube_health *kube = &scrape->sources->kube;
    uint64_t time = json_time(summary, "time") + (kube->knows_skew ? kube->clock_skew.offset : 0);
    struct labels labels = {0};

    labels_add(&labels, "incident", json_text(summary, "id"));
    labels_add(&labels, "class",
               summary_is_notice(summary)    ? "notice"
               : !process                    ? "device"
               : summary_is_failure(summary) ? "failure"
                                             : "warning");
    labels_add(&labels, "kind", json_text(summary, "kind"));
    labels_add(&labels, "blame", json_text(summary, "blame"));
    labels_add(&labels, "node", json_text(summary, "node"));
    labels_add(&labels, "namespace", json_text(process, "namespace"));
    labels_add(&labels, "workload", summary_job(summary));
    labels_add(&labels, "pod", json_text(process, "pod"));
    labels_add(&labels, "cause", json_text(summary, "summary"));
    prometheus_sample(scrape->out, scrape->metric->name, labels.text, (double)time / SECOND);
}

static void write_recent(struct scrape *scrape)
{
    incident_counters_visit_recent(scrape->sources->counters, put_recent, scrape);
}

static void put_outboxes(const struct scrape *scrape, size_t member)
{
    const struct metrics_sources *sources = scrape->sources;
    const struct {
        const char *name;
        const struct outbox_sender *sender;
    } outboxes[] = {{"webhook", sources->webhook},
                    {"events", sources->kube.events},
                    {"condition", sources->kube.condition}};

    for (size_t i = 0; i < COUNT(outboxes); i++) {
        if (!outboxes[i].sender)
            continue;
        struct outbox_sender_counts counts = outbox_sender_count(outboxes[i].sender);
        put(scrape, "outbox", outboxes[i].name, (double)*(const uint64_t *)((const char *)&counts + member));
    }
}

#define OUTBOXES(member)                                                                                     \
    static void write_##member(struct scrape *scrape)                                                        \
    {                                                                                                        \
        put_outboxes(scrape, offsetof(struct outbox_sender_counts, member));                                 \
    }

OUTBOXES(pending)
OUTBOXES(delivered)
OUTBOXES(failures)
OUTBOXES(dropped)

static const struct metric metrics[] = {
    {"faultline_build_info", write_build, "The agent's version and node."},
    {"faultline_ready", write_ready, "1 once what was running at the start has its probes."},
    {"faultline_blind", write_blind, "1 if the results of driver calls are not seen."},
    {"faultline_switched_off", write_off, "1 from `faultline off` until `faultline on`."},
    {"faultline_config_last_reload_successful", write_config, "0 if the last SIGHUP met a bad setting."},
    {"faultline_lost_events_total", write_losses, "Events that were dropped, by cause."},
    {"faultline_activity_checks_total", write_activity_checks,
     "Checks of what a process is doing, to find hangs."},
    {"faultline_incidents_total", write_counts, "Incidents, by the kind that each was first reported as."},
    {"faultline_recent_incident_timestamp_seconds", write_recent,
     "When each job first failed or was warned of, for 30 minutes."},
    {"faultline_dropped_notices_total", write_dropped_notices,
     "Summaries that found a queue full or stdout closed."},
    {"faultline_dropped_log_lines_total", write_dropped_lines, "Lines of the log that stderr did not take."},
    {"faultline_store_failing", write_store_failing, "1 while the store cannot be written."},
    {"faultline_outbox_pending_messages", write_pending, "Messages that wait to be delivered."},
    {"faultline_outbox_delivered_total", write_delivered, "Messages that were taken."},
    {"faultline_outbox_failures_total", write_failures, "Attempts that failed and will be repeated."},
    {"faultline_outbox_dropped_total", write_dropped,
     "Messages that were rejected, pushed out or not written."},
    {"faultline_kubernetes_connected", write_connected, "1 while the node's pods are being followed."},
    {"faultline_clock_offset_seconds", write_skew, "The API server's time less the node's."},
    {"process_start_time_seconds", write_start, "When the agent started."},
    {"process_cpu_seconds_total", write_cpu, "The agent's CPU time, without its helpers."},
    {"process_resident_memory_bytes", write_memory, "The agent's resident memory."},
};

void metrics_write(FILE *out, const struct metrics_sources *sources)
{
    for (const struct metric *metric = metrics; metric < metrics + COUNT(metrics); metric++) {
        prometheus_heading(out, metric->name, metric->help);
        metric->write(&(struct scrape){out, sources, metric});
    }
    __atomic_store_n(&sources->services->wants_counts, true, __ATOMIC_RELAXED);
    process_metrics_write(out, sources->services->memory_users);
}
