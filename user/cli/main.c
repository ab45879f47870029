#include <stdio.h>
#include <string.h>

#include "agent/kmsg_relay.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/helper.h"
#include "base/text.h"
#include "cli/command_table.h"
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

static int dispatch(char **argv)
{
    const char *name = argv[1];

    if (strcmp(name, "--version") == 0 || strcmp(name, "version") == 0) {
        puts("faultline " FAULTLINE_VERSION);
        return 0;
    }
    if (strcmp(name, "help") == 0 && argv[2] && strcmp(argv[2], "help") != 0)
        return dispatch((char *[]){argv[0], argv[2], "--help", NULL});
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        command_table_print_help();
        return 0;
    }
    for (size_t i = 0; i < COUNT(helpers); i++)
        if (strcmp(name, helpers[i].name) == 0) {
            helper_close_inherited();
            return helpers[i].run(argv[2]);
        }
    return command_table_run(argv + 1);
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
