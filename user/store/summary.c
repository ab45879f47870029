#include "store/summary.h"

#include <string.h>

#include "base/cleanup.h"
#include "incident/incident.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void copy_members(cJSON *object, const cJSON *from, const char *const *names)
{
    for (; *names; names++)
        json_copy_member(object, from, *names);
}

static cJSON *copy_object(cJSON *summary, const char *name, const cJSON *from, const char *const *names)
{
    cJSON *object = from ? cJSON_AddObjectToObject(summary, name) : NULL;

    copy_members(object, from, names);
    return object;
}

static void add_hang(cJSON *summary, const cJSON *hang)
{
    cJSON *copy = copy_object(summary, "hang", hang, NAMES("state", "waited_ms", "odd"));

    json_copy_member(copy, cJSON_GetArrayItem(json_member(hang, "groups"), 0), "odd");
}

cJSON *summary_of(const cJSON *incident, const cJSON *process, bool is_private)
{
    const cJSON *first = json_member(incident, "process");
    /* One device's failure can join the jobs of several tenants. */
    bool is_other_tenant =
        process && strcmp(json_text(process, "namespace"), json_text(first, "namespace")) != 0;
    const cJSON *source = is_other_tenant ? process : incident;
    cJSON *summary = cJSON_CreateObject();

    copy_members(summary, incident, NAMES("schema", "id", "time", "node", "clock", "fingerprint", "kind"));
    json_add_text(summary, "summary",
                  json_text(source, !is_private && json_member(source, "public_summary") ? "public_summary"
                                                                                         : "summary"));
    copy_members(summary, incident,
                 NAMES("blame", "blame_reason", "rule", "advice", "node_action", "pci_address"));
    copy_object(summary, "process", process ? process : first,
                NAMES("pid", "ns_pid", "comm", "name", "container", "container_name", "image", "namespace",
                      "pod", "pod_uid", "workload", "job", "slurm_job", "slurm_step", "rank", "device",
                      "node_device", "age_ms", "consequence"));
    if (is_other_tenant)
        return summary;
    copy_object(summary, "error", json_member(incident, "error"),
                NAMES("vendor", "api", "code", "name", "inferred"));
    copy_object(summary, "signal", json_member(incident, "signal"), NAMES("number", "name"));
    add_hang(summary, json_member(incident, "hang"));
    copy_object(summary, "collective", json_member(incident, "collective"),
                NAMES("state", "source", "group", "description", "size", "sequence", "operation",
                      "cause_rank", "missing_ranks", "places", "blocked_ranks"));
    copy_object(summary, "communication_error", json_member(incident, "communication_error"),
                NAMES("kind", "peer", "adapter"));
    json_copy_member(summary, incident, "straggler");
    return summary;
}

const char *summary_job(const cJSON *summary)
{
    const cJSON *process = json_member(summary, "process");

    for (const char *const *name = NAMES("workload", "slurm_job", "job", "pod", "container_name", "comm");
         *name; name++)
        if (*json_text(process, *name))
            return json_text(process, *name);
    return "";
}

bool summary_has_recovered(const cJSON *summary)
{
    return strcmp(json_text(json_member(summary, "hang"), "state"), "recovered") == 0;
}

bool summary_is_failure(const cJSON *summary)
{
    return finding_properties_by_name(json_text(summary, "kind"))->is_failure &&
           !summary_has_recovered(summary);
}

bool summary_is_hardware(const cJSON *summary)
{
    return strcmp(json_text(summary, "kind"), "hardware") == 0 ||
           strcmp(json_text(summary, "blame"), "hardware") == 0;
}

/* An incident of the first release has no rule, and does not say whether its device has failed. */
bool summary_is_notice(const cJSON *summary)
{
    return !json_member(summary, "process") && json_member(summary, "rule") &&
           strcmp(json_text(summary, "node_action"), "drain") != 0;
}
