#include "cli/command_table.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/colour.h"
#include "base/error.h"
#include "base/suggestion.h"
#include "cli/commands.h"

#define MAX_TASK_COMMANDS 6

struct command {
    const char *name;
    int (*run)(char **argv);
    const char *summary;
};

static const struct task {
    const char *title;
    struct command commands[MAX_TASK_COMMANDS + 1];
    const char *example;
} tasks[] = {
    {"Watch jobs",
     {{"run", command_run, "watch the node, a cgroup or one command, and record what goes wrong"},
      {"doctor", command_doctor, "check what works on this machine, and what a probe costs"},
      {"off", command_on_off, "take the running agent's probes out of every job"},
      {"on", command_on_off, "put them back"}},
     "sudo faultline run -- python train.py"},
    {"Explain a failure",
     {{"why", command_why, "explain one incident or job: cause, blame and what to do"},
      {"incidents", command_incidents, "list what was recorded"},
      {"jobs", command_jobs, "list every watched job that has ended, and how"},
      {"decode", command_decode, "explain the logs, dumps and GPU cores that a job left behind"},
      {"bundle", command_bundle, "pack one incident into a file for a ticket"}},
     "sudo faultline why"},
    {"Look at a job that is stuck or slow",
     {{"stuck", command_stuck, "show where each running job's ranks and threads wait"},
      {"top", command_top, "show each process's device memory, calls and errors, live"},
      {"profile", command_profile, "collect a running job's spans and ranges as a Perfetto trace"}},
     "sudo faultline stuck"},
    {"Find where the memory goes",
     {{"mem", command_mem, "show who holds each device's memory, and from which lines"},
      {"record", command_record, "write a process's allocation timeline, with stacks and steps"},
      {"analyze", command_analyze, "find the peak, leaks and churn in a memory timeline, and draw it"},
      {"import", command_import, "turn a profiler's memory events into a MemScope database"}},
     "faultline analyze snapshot.pickle --html memory.html"},
    {"Find the kernel and line of a fault",
     {{"arm", command_arm, "run a job so that its next fault keeps the kernel, line and thread"},
      {"attach", command_attach, "attach cuda-gdb to running processes, with no agent"}},
     "faultline arm -- python train.py"},
    {"Work with Slurm",
     {{"slurm-epilog", command_slurm_epilog, "tell a job's owner why it failed"},
      {"slurm-health", command_slurm_health, "list the node's failed GPUs, or drain it for one"}},
     "sudo faultline slurm-health"},
};

void command_table_print_help(void)
{
    puts("faultline: a flight recorder for GPU and NPU jobs\n\nUsage: faultline COMMAND [FLAGS]");
    for (const struct task *task = tasks; task < tasks + COUNT(tasks); task++) {
        putchar('\n');
        colour_print(stdout, COLOUR_BOLD, "%s:", task->title);
        putchar('\n');
        for (const struct command *command = task->commands; command->name; command++)
            printf("  %-13s %s\n", command->name, command->summary);
        printf("  $ %s\n", task->example);
    }
    puts("\nAll need root but decode, analyze, import, arm, and why with a bundle.\n"
         "`faultline COMMAND --help` has a command's flags and examples.\n"
         "`faultline --version` prints the version.");
}

int command_table_run(char **argv)
{
    const char *word = argv[0];
    struct suggestion suggestion = {.word = word + strspn(word, "-")};

    for (const struct task *task = tasks; task < tasks + COUNT(tasks); task++) {
        for (const struct command *command = task->commands; command->name; command++) {
            if (strcmp(word, command->name) == 0)
                return command->run(argv);
            suggestion_consider(&suggestion, command->name);
        }
    }
    suggestion_consider(&suggestion, "help");
    suggestion_consider(&suggestion, "version");

    const char *what = *word == '-' ? "flag" : "command";

    if (suggestion.best)
        log_line("unknown %s \"%s\"; did you mean `faultline %s`?", what, word, suggestion.best);
    else
        log_line("unknown %s \"%s\"; %ssee faultline --help", what, word,
                 *word == '-' ? "flags follow the command; " : "");
    return EXIT_USAGE;
}
