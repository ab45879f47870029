#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/slurm_script.h"
#include "slurm/handled.h"
#include "slurm/node_faults.h"
#include "slurm/tools.h"

#define ACTION "drained"

static int find_faults(struct store_command *command, cJSON *faults, uint64_t deadline, struct error *error)
{
    slurm_script_await_agent(command, deadline);

    struct store *store = store_command_open(command, error);

    return store ? node_faults_find(store, command->settings.fleet.trusts_job_errors, faults, error) : -EIO;
}

static int drain(struct store_command *command, uint64_t deadline, struct error *error)
{
    const char *state_dir = command->settings.state_dir, *node = getenv("SLURMD_NODENAME");
    AUTO_JSON cJSON *faults = cJSON_CreateArray();
    const cJSON *fault;
    int result = find_faults(command, faults, deadline, error);

    if (result)
        return result;
    for (fault = faults->child; fault && handled_has(state_dir, ACTION, fault);)
        fault = fault->next;
    if (!fault)
        return 0;
    if ((result = slurm_drain_node(node, json_text(fault, "reason"), deadline, error)))
        return error_set(error, -result, "cannot drain %s: %s", node, error->text);
    log_line("drained %s: %s", node, json_text(fault, "reason"));
    if ((result = handled_add(state_dir, ACTION, faults)))
        return error_set(error, -result, "a resumed node will be drained again: cannot write in %s: %s",
                         state_dir, strerror(-result));
    return 0;
}

static int show(struct store_command *command, struct error *error)
{
    AUTO_JSON cJSON *faults = cJSON_CreateArray();
    const cJSON *fault;
    int result = find_faults(command, faults, slurm_script_deadline(command), error);

    if (result)
        return result;
    if (command->wants_json) {
        json_print_line(faults);
    } else {
        cJSON_ArrayForEach (fault, faults)
            puts(json_text(fault, "reason"));
        if (!faults->child)
            puts("No hardware fault has been recorded that calls for a drain.");
    }
    return faults->child ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(struct store_command *command, struct error *error)
{
    const char *node = getenv("SLURMD_NODENAME");

    if (!command->drains)
        return show(command, error);
    if (geteuid())
        return error_set(error, EPERM,
                         "slurm-health --drain needs root, which Slurm's scripts have; use sudo");
    if (command->wants_json)
        return error_set(error, EINVAL, "--drain prints nothing, so it takes no --json");
    if (!node || !*node)
        return error_set(error, EINVAL,
                         "--drain needs the node's name in SLURMD_NODENAME, which slurmd sets");
    return command->settings.fleet.sets_condition ? slurm_script_run(command, drain) : EXIT_SUCCESS;
}

int command_slurm_health(char **argv)
{
    static const struct flag flags[] = {
        {"drain", NULL, "drain the node SLURMD_NODENAME, once for each incident", flag_set_true,
         STORE_COMMAND_FIELD(drains)},
        SLURM_SCRIPT_TIMEOUT_FLAG,
        {0},
    };
    struct store_command command = {
        .usage =
            "Usage: faultline slurm-health [FLAGS]\n\n"
            "Lists the GPUs that the kernel log says have failed since the boot and that have not been\n"
            "reset, and exits 1 if there is one. With --drain it drains the node instead, and exits 1\n"
            "only if it could not. In the config file, \"node-condition = any\" adds the hardware errors\n"
            "that only a job has seen, and \"node-condition = off\" turns draining off.",
        .needs = NEEDS_STORE,
        .examples = "  sudo faultline slurm-health\n"
                    "  sudo SLURMD_NODENAME=gpu-114 faultline slurm-health --drain",
        .flags = flags,
        .run = run,
    };

    return store_command_run(&command, argv);
}
