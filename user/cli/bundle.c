#include <stdio.h>

#include "cli/commands.h"
#include "cli/store_command.h"
#include "report/bundle.h"

static int pack(struct store_command *command, struct error *error)
{
    AUTO_JSON cJSON *incident = NULL;
    AUTO_JSON cJSON *answer = cJSON_CreateObject();
    char name[48];
    int result = store_command_find(command, &incident, error);

    if (result)
        return result;
    snprintf(name, sizeof(name), "faultline-%.12s.tar.gz", json_text(incident, "id"));
    const char *path = command->output ? command->output : name;
    if ((result = bundle_write(path, incident, error)))
        return result;
    json_add_text(answer, "path", path);
    if (command->wants_json)
        json_print_line(answer);
    else
        puts(json_text(answer, "path"));
    return 0;
}

int command_bundle(char **argv)
{
    static const struct flag flags[] = {
        {"output", "FILE", "where to write (faultline-ID.tar.gz)", flag_set_text, STORE_COMMAND_FIELD(output),
         .letter = 'o'},
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline bundle [ID|PID|POD|JOB|CONTAINER] [FLAGS]\n\n"
                 "Writes the incident to a file, and prints its name. `faultline why FILE` reads it on any\n"
                 "machine. It holds stacks, paths and the end of stderr, but no environment.",
        .needs = NEEDS_STORE,
        .examples = "  sudo faultline bundle 7f3a91c2d04e\n"
                    "  sudo faultline bundle llama-ft-0 -o ticket-4711.tar.gz",
        .flags = flags,
        .max_keys = 1,
        .run = pack,
    };

    return store_command_run(&command, argv);
}
