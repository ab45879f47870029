#include "slurm/node_faults.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "store/summary.h"

struct search {
    bool trusts_job_errors;
    cJSON *faults;
};

static void add_fault(cJSON *faults, const cJSON *incident, const char *address, const char *what)
{
    cJSON *fault = json_append_object(faults);
    char reason[256];

    snprintf(reason, sizeof(reason), "%s%s%s%s (incident %s)", *address ? "GPU " : "", address,
             *address ? ": " : "", what, json_text(incident, "id"));
    json_copy_member(fault, incident, "id");
    json_copy_member(fault, incident, "time");
    json_add_text(fault, "reason", reason);
}

static void consider(void *context, const char *document)
{
    const struct search *search = context;
    /* Most incidents advise no drain, and parsing is what takes the time. */
    AUTO_JSON cJSON *incident = strstr(document, "\"drain\"") ? cJSON_Parse(document) : NULL;
    const cJSON *line;
    bool was_reset = false;

    if (!summary_is_hardware(incident) || strcmp(json_text(incident, "node_action"), "drain") != 0)
        return;
    cJSON_ArrayForEach (line, json_member(incident, "kernel_log")) {
        if (!cJSON_IsTrue(json_member(line, "device_failed")))
            continue;
        if (!cJSON_IsTrue(json_member(line, "reset")))
            return add_fault(search->faults, incident, json_text(line, "pci_address"),
                             json_text(line, "meaning"));
        was_reset = true;
    }
    if (search->trusts_job_errors && !was_reset)
        add_fault(search->faults, incident, "", "a job's errors point to the hardware");
}

int node_faults_find(struct store *store, bool trusts_job_errors, cJSON *faults, struct error *error)
{
    uint64_t boot = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
    int count = store_since(store, boot, consider, &(struct search){trusts_job_errors, faults}, error);

    return count < 0 ? count : 0;
}
