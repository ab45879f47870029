#include <stdlib.h>

#include "agent/agent.h"
#include "cli/commands.h"

static void print_help(void)
{
    puts("Usage: faultline run [FLAGS] [-- COMMAND...]\n\n"
         "Watches every process that uses CUDA or AscendCL, and stores an incident when one fails. With a "
         "command,\n"
         "watches it and its descendants alone, and exits with its status.\n\n"
         "Flags:");
    settings_print_flags(stdout);
    puts("\nExamples:\n"
         "  faultline run\n"
         "  faultline run --cgroup /sys/fs/cgroup/kubepods.slice --max-pause 3s\n"
         "  faultline run --state-dir /tmp/faults -- torchrun --nproc-per-node 8 train.py\n"
         "  faultline run --escalate off             record, but never pause anything");
}

int command_run(char **argv)
{
    struct settings settings;
    struct error error;
    int status = EXIT_USAGE;

    if (settings_read(&settings, argv, &error) || settings_check_debugger(&settings, &error)) {
        log_line("%s", error.text);
    } else if (settings.wants_help) {
        print_help();
        status = EXIT_SUCCESS;
    } else if (settings.wants_json) {
        log_line("run has no --json; `faultline incidents --json` gives what it recorded");
    } else {
        status = agent_run(&settings);
    }
    settings_free(&settings);
    return status;
}
