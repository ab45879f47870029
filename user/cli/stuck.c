#include <errno.h>
#include <stdlib.h>

#include "agent/control_socket.h"
#include "cli/commands.h"
#include "cli/store_command.h"
#include "report/incident_text.h"

static bool has_process(const cJSON *job, uint32_t pid)
{
    const cJSON *process;

    cJSON_ArrayForEach (process, json_member(job, "processes"))
        if (json_number(process, "pid") == pid)
            return true;
    return false;
}

/* What did not answer is kept only if no job that did has the process. */
static void keep_job_of(cJSON *jobs, uint32_t pid)
{
    bool is_found = false;
    cJSON *job;

    cJSON_ArrayForEach (job, jobs)
        is_found |= has_process(job, pid);
    for (cJSON *next = jobs->child; (job = next);) {
        next = job->next;
        if (is_found ? !has_process(job, pid) : !json_member(job, "unanswered"))
            cJSON_Delete(cJSON_DetachItemViaPointer(jobs, job));
    }
}

static int show(struct store_command *command, struct error *error)
{
    AUTO_JSON cJSON *jobs = NULL;
    AUTO_JSON cJSON *missing = NULL;
    const cJSON *job;
    char *end = "";
    unsigned long pid = command->key ? strtoul(command->key, &end, 10) : 0;

    if (command->key && (*end || !pid || pid > INT32_MAX))
        return error_set(error, EINVAL, "\"%s\" is not a pid", command->key);

    int result = control_socket_ask_partly(command->settings.state_dir, "stuck", &jobs, &missing, error);

    if (result)
        return result;
    while (missing->child)
        cJSON_AddItemToArray(jobs, cJSON_DetachItemFromArray(missing, 0));
    if (pid)
        keep_job_of(jobs, pid);
    if (pid && !jobs->child)
        return error_set(error, ESRCH, "pid %lu is no process in the agent's scope that uses a device", pid);
    if (command->wants_json) {
        json_print_line(jobs);
        return 0;
    }
    cJSON_ArrayForEach (job, jobs) {
        incident_text_show_job(stdout, job, command->wants_threads);
        fputs(job->next ? "\n" : "", stdout);
    }
    if (!jobs->child)
        puts("No process in the agent's scope uses a device.");
    return 0;
}

int command_stuck(char **argv)
{
    static const struct flag flags[] = {
        {"threads", NULL, "show whole stacks", flag_set_true, STORE_COMMAND_FIELD(wants_threads)},
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline stuck [PID] [FLAGS]\n\n"
                 "Asks the running agent where each job's ranks stand: each thread's driver call and\n"
                 "stack, with ranks that look alike shown once and the odd one named. It pauses nothing.\n"
                 "With a pid, it shows only that process's job.",
        .needs = NEEDS_AGENT,
        .examples = "  sudo faultline stuck\n"
                    "  sudo faultline stuck --json | jq '.[].groups[] | select(.odd).pids'",
        .flags = flags,
        .max_keys = 1,
        .run = show,
    };

    return store_command_run(&command, argv);
}
