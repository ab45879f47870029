#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/child_command.h"
#include "agent/control_socket.h"
#include "agent/settings.h"
#include "cli/commands.h"
#include "vendor/arming.h"

struct arming {
    struct settings settings;
    const char *form; /* the value of --print */
    const char *core_dir;
    bool wants_core, wants_json;
    char core_file[PATH_MAX];
    size_t count;
    struct {
        const char *name, *value;
    } variables[5];
};

static void add_variable(struct arming *arming, const char *name, const char *value)
{
    arming->variables[arming->count].name = name;
    arming->variables[arming->count++].value = value;
}

/* Waiting and dumping a core disable each other, so the mode that is not wanted is turned off. */
static void choose_variables(struct arming *arming)
{
    add_variable(arming, ARMING_MARKER, arming->wants_core ? "core" : "wait");
    add_variable(arming, ARMING_WAITS, arming->wants_core ? "0" : "1");
    add_variable(arming, ARMING_DUMPS, arming->wants_core ? "1" : "0");
    if (!arming->wants_core)
        return;
    snprintf(arming->core_file, sizeof(arming->core_file), "%s/core_%%t_%%h_%%p.nvcudmp",
             arming->core_dir ? arming->core_dir : "/tmp");
    add_variable(arming, ARMING_CORE_FILE, arming->core_file);
    add_variable(arming, ARMING_CORE_FLAGS, ARMING_SMALL_CORE);
}

static int print_variables(const struct arming *arming, struct error *error)
{
    bool is_k8s = strcmp(arming->form, "k8s") == 0;

    if (is_k8s)
        puts("# In the container's spec. It needs a writable /tmp, such as an emptyDir.\nenv:");
    else if (strcmp(arming->form, "slurm") == 0)
        puts("# In the batch script, before srun.\nexport SLURM_EXPORT_ENV=ALL");
    else if (strcmp(arming->form, "env") != 0)
        return error_set(error, EINVAL, "--print: \"%s\" is not one of env, k8s and slurm", arming->form);
    for (size_t i = 0; i < arming->count; i++)
        printf(is_k8s ? "  - name: %s\n    value: \"%s\"\n" : "export %s=%s\n", arming->variables[i].name,
               arming->variables[i].value);
    return 0;
}

static int run_armed(const struct arming *arming, const struct settings *settings)
{
    if (!arming->wants_core && control_socket_count_agents(settings->state_dir) == 0)
        log_line("no agent is running on %s: after an exception the job will wait until someone runs "
                 "`faultline attach --now PID`",
                 settings->state_dir);
    for (size_t i = 0; i < arming->count; i++) {
        if (strcmp(arming->variables[i].value, "0") == 0)
            unsetenv(arming->variables[i].name);
        else
            setenv(arming->variables[i].name, arming->variables[i].value, 1);
    }
    return child_command_exec(settings->command);
}

static int run(void *context, char **operands, struct error *error)
{
    struct arming *arming = context;

    if (arming->core_dir && (*arming->core_dir != '/' || strpbrk(arming->core_dir, " \t\n\"'\\$`%;&|<>()*?")))
        return error_set(error, EINVAL, "--core-dir: give an absolute path of plain characters");
    arming->wants_core |= arming->core_dir != NULL;
    choose_variables(arming);

    int result = settings_load(&arming->settings, error);

    if (result)
        return result;
    if (!arming->form == !arming->settings.command)
        return error_set(error, EINVAL, "give either --print or a command after --; see --help");
    return arming->form ? print_variables(arming, error) : run_armed(arming, &arming->settings);
}

#define FIELD(member) .offset = offsetof(struct arming, member)

static const struct flag flags[] = {
    {"core", NULL, "write a small GPU core and abort, in place of waiting", flag_set_true, FIELD(wants_core)},
    {"core-dir", "DIR", "where the core goes (/tmp)", flag_set_text, FIELD(core_dir)},
    {"print", "env|k8s|slurm", "print the settings in that form", flag_set_text, FIELD(form)},
    {"json", .set = flag_set_true, FIELD(wants_json)}, /* accepted, and has no effect */
    {0},
};

int command_arm(char **argv)
{
    struct arming arming = {0};
    struct arguments arguments = {
        .usage = "Usage: faultline arm [--core [--core-dir DIR]] -- COMMAND...\n"
                 "       faultline arm [--core [--core-dir DIR]] --print env|k8s|slurm\n\n"
                 "Runs the command, or prints the settings, so that its next device exception keeps the\n"
                 "kernel, line and thread. The job then waits until the agent has attached cuda-gdb, and\n"
                 "the agent ends it. With --core it writes a small GPU core and aborts, and the agent\n"
                 "collects that; kernels run slower. --state-dir and --config say where to look for the\n"
                 "agent.",
        .needs = "no root. Without --core, an agent on the node must be running.",
        .examples = "  faultline arm -- python train.py\n"
                    "  faultline arm --core --print k8s",
        .groups = {{.flags = flags, .values = &arming}, settings_flag_group(&arming.settings, NULL)},
        .command = &arming.settings.command,
        .context = &arming,
    };

    arguments.groups[1].is_hidden = true;

    int status = arguments_run(&arguments, argv, run);

    settings_free(&arming.settings);
    return status;
}
