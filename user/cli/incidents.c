#include "cli/commands.h"
#include "cli/listing.h"
#include "report/list_text.h"

static void print_incident(void *context, const char *document)
{
    struct listing *listing = context;
    const struct store_command *command = listing->command;
    bool is_filtered = list_filter_is_set(&command->filter);
    AUTO_JSON cJSON *incident = is_filtered || !command->wants_json ? cJSON_Parse(document) : NULL;

    if (is_filtered && !list_filter_accepts(&command->filter, incident))
        return;
    if (command->wants_json)
        listing_print_json(listing, document);
    else
        list_text_incident(stdout, incident, !listing->count);
    listing->count++;
}

static int print_rows(struct store *store, struct listing *listing, struct error *error)
{
    return store_each(store, listing->command->wants_all, print_incident, listing, error);
}

static int list(struct store_command *command, struct error *error)
{
    return listing_print(command, print_rows, "No incidents.", "No incident matches.", error);
}

int command_incidents(char **argv)
{
    static const struct flag flags[] = {
        {"all", NULL, "add the waits that never became more than provisional", flag_set_true,
         STORE_COMMAND_FIELD(wants_all)},
        LIST_FILTER_FLAGS,
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline incidents [FLAGS]\n\n"
                 "Lists the stored incidents, oldest first.",
        .needs = NEEDS_STORE,
        .examples = "  sudo faultline incidents --since 2d --kind hardware\n"
                    "  sudo faultline incidents --json | jq '.[] | select(.blame == \"hardware\")'",
        .flags = flags,
        .run = list,
    };

    return store_command_run(&command, argv);
}
