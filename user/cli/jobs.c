#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "report/list_text.h"
#include "store/exit_records.h"

static void print_record(void *context, const char *text, const char *incident)
{
    struct listing *listing = context;
    AUTO_JSON cJSON *record = exit_record_parse(text, incident);

    if (!record || !list_filter_accepts(&listing->command->filter, record))
        return;
    if (listing->command->wants_json) {
        AUTO_FREE char *line = cJSON_PrintUnformatted(record);
        listing_print_json(listing, line ?: text);
    } else {
        list_text_exit(stdout, record, !listing->count);
    }
    listing->count++;
}

static int print_rows(struct store *store, struct listing *listing, struct error *error)
{
    return exits_each(store, print_record, listing, error);
}

static int list(struct store_command *command, struct error *error)
{
    return listing_print(command, print_rows, "No watched job has ended.", "No job matches.", error);
}

int command_jobs(char **argv)
{
    static const struct flag flags[] = {LIST_FILTER_FLAGS, {0}};
    struct store_command command = {
        .usage = "Usage: faultline jobs [FLAGS]\n\n"
                 "Lists every watched job that has ended, failed or not, with a line for each of its ranks,\n"
                 "oldest first. `faultline why ID` explains one.",
        .needs = NEEDS_STORE,
        .examples = "  sudo faultline jobs --since 2h\n"
                    "  sudo faultline jobs --job llama-ft-0 --json | jq '.[].exception'",
        .flags = flags,
        .run = list,
    };

    return store_command_run(&command, argv);
}
