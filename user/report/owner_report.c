#include "report/owner_report.h"

#include <string.h>

#include "base/cleanup.h"
#include "report/incident_text.h"
#include "report/stack_text.h"
#include "store/summary.h"

#define MAX_REPORTS 3
#define MAX_FRAMES 8

/* The reasons that these rules give count the faults of every job on the node. */
static bool rests_on_other_jobs(const cJSON *incident)
{
    static const char *const rules[] = {"same_fault_on_many_devices", "many_faults_on_one_device"};

    for (size_t i = 0; i < COUNT(rules); i++)
        if (strcmp(json_text(incident, "rule"), rules[i]) == 0)
            return true;
    return false;
}

static bool is_owned(const cJSON *process, const char *job, uint32_t uid)
{
    return json_member(process, "uid") && json_number(process, "uid") == uid &&
           strcmp(json_text(process, "slurm_job"), job) == 0;
}

static void add_verdict(cJSON *report, const cJSON *incident, const cJSON *process)
{
    bool is_first = process == json_member(incident, "processes")->child;
    bool is_alone = is_first;

    for (const cJSON *other = process; other; other = other->next)
        is_alone &= json_number(other, "uid") == json_number(process, "uid");
    /* One device's failure can join the jobs of several users, and the incident's sentence may be about any.
     */
    json_add_text(report, "summary",
                  json_text_or(is_alone ? incident : process, "public_summary", "summary"));
    if (!is_first && !summary_is_hardware(incident))
        return;
    json_copy_member(report, incident, "blame");
    json_add_text(report, "blame_reason",
                  rests_on_other_jobs(incident) ? "inferred from this and the other faults on this node"
                                                : json_text(incident, "blame_reason"));
    json_copy_member(report, incident, "advice");
}

cJSON *owner_report_of(const cJSON *incident, const char *job, uint32_t uid)
{
    static const char *const of_incident[] = {"id", "time", "node", "kind"};
    static const char *const of_process[] = {"pid",       "ns_pid",     "comm", "name",  "job",
                                             "slurm_job", "slurm_step", "rank", "device"};
    static const char *const of_evidence[] = {"site", "python_stack", "stack"};
    const cJSON *first = cJSON_GetArrayItem(json_member(incident, "processes"), 0);
    const cJSON *process = first;

    while (process && !is_owned(process, job, uid))
        process = process->next;
    if (!process)
        return NULL;

    cJSON *report = cJSON_CreateObject();
    cJSON *names = cJSON_AddObjectToObject(report, "process");

    for (size_t i = 0; i < COUNT(of_incident); i++)
        json_copy_member(report, incident, of_incident[i]);
    add_verdict(report, incident, process);
    for (size_t i = 0; i < COUNT(of_process); i++)
        json_copy_member(names, process, of_process[i]);
    for (size_t i = 0; i < COUNT(of_evidence); i++)
        json_copy_member(report, process == first ? incident : process, of_evidence[i]);
    return report;
}

void owner_report_print(FILE *out, const cJSON *reports)
{
    const cJSON *report = reports->child;

    for (int i = 0; report && i < MAX_REPORTS; i++, report = report->next) {
        const cJSON *python = json_member(report, "python_stack");

        fprintf(out, "\nfaultline: job %s had a failure on %s at %s (incident %s)\n",
                json_text(json_member(report, "process"), "slurm_job"), json_text(report, "node"),
                json_text(report, "time"), json_text(report, "id"));
        incident_text_verdict(out, report, false);
        stack_text_frames(out, python ? "PYTHON" : "STACK", python ?: json_member(report, "stack"),
                          MAX_FRAMES);
    }
    if (report)
        fprintf(out, "\nfaultline: the job had %d more on this node.\n",
                cJSON_GetArraySize(reports) - MAX_REPORTS);
}
