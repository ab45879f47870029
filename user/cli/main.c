#include <stdio.h>
#include <string.h>

#include "agent/kmsg_relay.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/helper.h"
#include "base/text.h"
#include "cli/commands.h"
#include "escalate/guard_process.h"
#include "escalate/sandbox.h"
#include "marks/probes.h"
#include "probe/offsets.h"
#include "probe/selftest.h"
#include "ranks/collective_symbols.h"
#include "target/demangle.h"
#include "target/nvml.h"
#include "target/runtime_symbols.h"
#include "target/unwind_helper.h"

static const struct {
    const char *name;
    int (*run)(char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "watch the node, a cgroup or one command, and record what goes wrong"},
    {"incidents", command_incidents, "list what was recorded"},
    {"jobs", command_jobs, "list every watched job that has ended, and how"},
    {"why", command_why, "explain one incident or job: cause, blame and what to do"},
    {"stuck", command_stuck, "show where each running job's ranks and threads wait"},
    {"top", command_top, "show each process's device memory, calls and errors, live"},
    {"mem", command_mem, "show who holds each device's memory, and from which lines"},
    {"record", command_record, "write a process's allocation timeline, with stacks and steps"},
    {"profile", command_profile, "collect a running job's spans and ranges for a while, as a Perfetto trace"},
    {"attach", command_attach, "attach cuda-gdb to running processes, with no agent"},
    {"arm", command_arm, "run a job so that its next fault keeps the kernel, line and thread"},
    {"decode", command_decode,
     "explain a GPU core, a cuda-gdb transcript, a kernel log or an Ascend log or dump"},
    {"import", command_import, "turn a profiler's memory events into a MemScope database"},
    {"analyze", command_analyze, "find the peak, leaks and churn in a memory timeline, and draw it"},
    {"bundle", command_bundle, "pack one incident into a file for a ticket"},
    {"off", command_on_off, "take the running agent's probes out of every job"},
    {"on", command_on_off, "put them back"},
    {"doctor", command_doctor, "check what works on this machine, and what a probe costs"},
};

/* Hidden commands, under which the program runs as its own child; see base/helper.h. */
static const struct {
    const char *name;
    int (*run)(const char *argument);
} helpers[] = {
    {GUARD_HELPER, guard_main},
    {SANDBOX_HELPER, sandbox_main},
    {SELFTEST_HELPER, selftest_helper_main},
    {PROBE_OFFSETS_HELPER, probe_offsets_helper_main},
    {LOOKUPS_HELPER, probe_offsets_lookups_helper_main},
    {RUNTIME_SYMBOLS_HELPER, runtime_symbols_helper_main},
    {COLLECTIVE_SYMBOLS_HELPER, collective_symbols_helper_main},
    {MARKS_SITES_HELPER, marks_sites_helper_main},
    {UNWINDER_HELPER, unwind_helper_main},
    {NVML_HELPER, nvml_helper_main},
    {DEMANGLE_HELPER, demangle_helper_main},
    {KMSG_FIFO_HELPER, kmsg_fifo_main},
    {KMSG_RELAY_HELPER, kmsg_relay_main},
};

static int print_help(void)
{
    puts("faultline: a flight recorder for GPU and NPU jobs\n\n"
         "Usage: faultline COMMAND [FLAGS]\n\n"
         "Commands:");
    for (size_t i = 0; i < COUNT(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    puts("\nExamples:\n"
         "  sudo faultline run                       watch every job on this node\n"
         "  sudo faultline run -- python train.py    watch one job\n"
         "  sudo faultline why                       explain the latest incident\n\n"
         "`faultline COMMAND --help` lists a command's flags; `faultline --version` prints the version.");
    return 0;
}

static int dispatch(char **argv)
{
    const char *name = argv[1];

    if (strcmp(name, "--version") == 0 || strcmp(name, "version") == 0) {
        puts("faultline " FAULTLINE_VERSION);
        return 0;
    }
    if (strcmp(name, "help") == 0 && argv[2] && strcmp(argv[2], "help") != 0)
        return dispatch((char *[]){argv[0], argv[2], "--help", NULL});
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_help();
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argv + 1);
    for (size_t i = 0; i < COUNT(helpers); i++)
        if (strcmp(name, helpers[i].name) == 0) {
            helper_close_inherited();
            return helpers[i].run(argv[2]);
        }
    log_line("unknown %s \"%s\"; see faultline --help", *name == '-' ? "flag" : "command", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    bool is_vram_excep = argc && text_starts(text_basename(argv[0]), "vram_excep");
    bool is_plugin = argc && text_starts(text_basename(argv[0]), "kubectl-faultline");

    if (argc < 2 && !is_vram_excep && !is_plugin) {
        log_line("a command is needed; see faultline --help");
        return EXIT_USAGE;
    }

    int status = is_vram_excep ? command_vram_excep(argv)
                 : is_plugin   ? command_kubectl(argv)
                               : dispatch(argv);

    if (fflush(stdout) || ferror(stdout)) {
        log_line("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
