#include "cli/store_command.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "store/exits.h"

static int load_and_run(void *context, char **operands, struct error *error)
{
    struct store_command *command = context;

    command->key = operands[0];
    command->keys = operands;
    return settings_load(&command->settings, error) ?: command->run(command, error);
}

int store_command_run(struct store_command *command, char **argv)
{
    static const struct flag no_flags[] = {{0}};
    const char *const settings[] = {"state-dir", "config", command->takes_debugger ? "debugger" : NULL, NULL};
    struct arguments arguments = {
        .usage = command->usage,
        .needs = command->needs,
        .examples = command->examples,
        .groups = {{.flags = command->flags ?: no_flags, .values = command},
                   arguments_json_group(&command->wants_json),
                   settings_flag_group(&command->settings, settings)},
        .max_operands = command->max_keys,
        .context = command,
    };
    int status = arguments_run(&arguments, argv, load_and_run);

    store_close(command->store);
    settings_free(&command->settings);
    return status;
}

struct store *store_command_open(struct store_command *command, struct error *error)
{
    if (!command->store)
        store_open_for_reading(command->settings.state_dir, &command->store, error);
    return command->store;
}

static void parse_document(void *incident, const char *document)
{
    *(cJSON **)incident = cJSON_Parse(document);
}

/* The incident of a process says more than the record of its exit. */
static void parse_exit(void *document, const char *record, const char *incident)
{
    *(cJSON **)document = cJSON_Parse(incident ?: record);
}

/* The latest incident is what a person on call most likely means, even if some job has failed since. */
static void mention_later_exit(struct store *store, const char *key, const cJSON *incident)
{
    AUTO_JSON cJSON *record = NULL;
    struct error ignored;

    exits_find(store, key, parse_exit, &record, &ignored);
    if (json_member(record, "duration_ms") &&
        json_time(record, "time") - json_count(record, "duration_ms", MILLISECOND) >
            json_time(incident, "time"))
        log_line("a later job has ended with no incident: faultline why %s", json_text(record, "id"));
}

int store_command_find(struct store_command *command, cJSON **incident, struct error *error)
{
    struct store *store = store_command_open(command, error);
    int count = store ? store_find(store, command->key, parse_document, incident, error) : -EIO;

    if (count > 0 && !command->wants_json)
        mention_later_exit(store, command->key, *incident);
    if (!count)
        count = exits_find(store, command->key, parse_exit, incident, error);
    if (count > 0 && !*incident)
        return error_set(error, EIO, "the stored incident is damaged");
    if (count)
        return count < 0 ? count : 0;
    if (command->key)
        return error_set(error, ENOENT,
                         "no incident has the id, pid, pod, job or container \"%s\", and no job that ended",
                         command->key);
    log_line("no incidents have been recorded");
    return EXIT_FAILURE;
}
