#include <string.h>

#include "agent/control_socket.h"
#include "cli/commands.h"
#include "cli/store_command.h"

static int ask(struct store_command *command, const char *question, struct error *error)
{
    AUTO_JSON cJSON *nothing = NULL;
    int result = control_socket_ask(command->settings.state_dir, question, &nothing, error);

    if (!result)
        printf(command->wants_json ? "{\"probes\":\"%s\"}\n" : "The probes are %s.\n", question);
    return result;
}

static int switch_off(struct store_command *command, struct error *error)
{
    return ask(command, "off", error);
}

static int switch_on(struct store_command *command, struct error *error)
{
    return ask(command, "on", error);
}

int command_on_off(char **argv)
{
    struct store_command command = {
        .usage = "Usage: faultline off [FLAGS]\n"
                 "       faultline on [FLAGS]\n\n"
                 "Has the running agent take its probes out of every job's code, or put them back, and\n"
                 "returns once it has. While they are out, it still sees signals, exits and the kernel\n"
                 "log. A new agent starts with them in.",
        .needs = NEEDS_AGENT,
        .examples = "  sudo faultline off && ./benchmark; sudo faultline on",
        .run = strcmp(argv[0], "on") == 0 ? switch_on : switch_off,
    };

    return store_command_run(&command, argv);
}
