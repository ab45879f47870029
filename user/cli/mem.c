#include <string.h>

#include "agent/control_socket.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/store_command.h"
#include "report/memory_text.h"
#include "report/memory_vs_nvml.h"

static void report_unanswered(cJSON *root, const cJSON *missing)
{
    cJSON *pids = missing->child ? cJSON_AddArrayToObject(root, "unanswered") : NULL;
    const cJSON *item, *pid;

    cJSON_ArrayForEach (item, missing) {
        log_line("%s", json_text(item, "summary"));
        cJSON_ArrayForEach (pid, json_member(item, "unanswered"))
            json_add_integer(pids, NULL, pid->valueint);
    }
}

static int show(struct store_command *command, struct error *error)
{
    const char *pid = command->key ?: "";
    AUTO_JSON cJSON *root = cJSON_CreateObject();
    AUTO_JSON cJSON *missing = NULL;
    cJSON *processes = NULL;
    struct error nvml_error;
    char question[24];

    if (command->key && (pid[strspn(pid, "0123456789")] || strlen(pid) > 9 || !strtoul(pid, NULL, 10)))
        return error_set(error, EINVAL, "\"%s\" is not a process id", pid);
    snprintf(question, sizeof(question), "mem %s", pid);

    int result =
        control_socket_ask_partly(command->settings.state_dir, question, &processes, &missing, error);
    cJSON_AddItemToObject(root, "processes", processes);
    if (result)
        return result;
    if (command->key && missing->child)
        return error_set(error, ETIMEDOUT, "%s", json_text(missing->child, "summary"));
    if (command->key && !cJSON_GetArraySize(processes))
        return error_set(error, ESRCH, "the agent watches no process %s that has a driver loaded", pid);
    json_sort(processes, "live_bytes");
    report_unanswered(root, missing);

    AUTO_FREE struct nvml_report *report = nvml_ask(&nvml_error);
    memory_vs_nvml_add(root, report, !command->key);
    json_add_text(root, "nvml_error", report ? NULL : nvml_error.text);
    if (command->wants_json)
        json_print_line(root);
    else
        memory_text_holders(stdout, root, command->wants_threads);
    return 0;
}

int command_mem(char **argv)
{
    static const struct flag flags[] = {
        {"threads", NULL, "show each site's whole stack", flag_set_true, STORE_COMMAND_FIELD(wants_threads)},
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline mem [PID] [FLAGS]\n\n"
                 "Asks the running agent who holds each device's memory, and from which lines: the three\n"
                 "largest sites of every process, or all of one's. Where NVML loads, its figures stand\n"
                 "beside the ledger's.",
        .needs = NEEDS_AGENT,
        .examples = "  sudo faultline mem\n"
                    "  sudo faultline mem 88121 --threads",
        .flags = flags,
        .max_keys = 1,
        .run = show,
    };

    return store_command_run(&command, argv);
}
