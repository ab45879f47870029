#include <errno.h>

#include "agent/agent.h"
#include "cli/commands.h"

static int refuse_json(void *field, const char *value, struct error *error)
{
    return error_set(error, EINVAL, "run has no --json; `faultline incidents --json` gives what it recorded");
}

static int run(void *settings, char **operands, struct error *error)
{
    return settings_load(settings, error) ?: settings_check_debugger(settings, error) ?: agent_run(settings);
}

int command_run(char **argv)
{
    static const struct flag flags[] = {{"json", .set = refuse_json}, {0}};
    struct settings settings = {.argv = argv};
    struct arguments arguments = {
        .usage = "Usage: faultline run [FLAGS] [-- COMMAND...]\n\n"
                 "Watches every process that uses CUDA or AscendCL, and stores an incident when one fails.\n"
                 "With a command, watches it and its descendants alone, and exits with its status.",
        .needs = "root, or a privileged container. `faultline doctor` checks the rest.",
        .examples = "  sudo faultline run\n"
                    "  sudo faultline run --cgroup /sys/fs/cgroup/kubepods.slice --max-pause 3s\n"
                    "  sudo faultline run --state-dir /tmp/faults -- torchrun --nproc-per-node 8 train.py\n"
                    "  sudo faultline run --escalate off             record, but never pause anything",
        .groups = {settings_flag_group(&settings, NULL), {.flags = flags, .values = &settings}},
        .command = &settings.command,
        .context = &settings,
    };
    int status = arguments_run(&arguments, argv, run);

    settings_free(&settings);
    return status;
}
