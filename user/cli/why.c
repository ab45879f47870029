#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/file_command.h"
#include "cli/store_command.h"
#include "report/bundle.h"
#include "report/html.h"
#include "report/incident_text.h"
#include "report/merge.h"
#include "report/merge_text.h"

/* That a file exists is not enough, because a pod often has the name of a directory or a script. */
static bool names_a_bundle(const char *key)
{
    struct stat status;

    return key && (strchr(key, '/') || strstr(key, ".tar") || strstr(key, ".tgz") ||
                   (strstr(key, ".gz") && stat(key, &status) == 0 && S_ISREG(status.st_mode)));
}

static int merge_bundles(struct store_command *command, struct error *error)
{
    AUTO_JSON cJSON *summaries = cJSON_CreateArray();

    if (command->output)
        return error_set(error, EINVAL, "--html shows one incident: give one key or bundle");
    for (size_t i = 0; command->keys[i]; i++) {
        const char *path = command->keys[i];
        cJSON *summary = NULL;
        int result =
            names_a_bundle(path)
                ? bundle_read_summary(path, &summary, error)
                : error_set(error, EINVAL, "unexpected argument \"%s\": give one key, or several bundles",
                            i ? path : command->keys[1]);
        if (result)
            return result;
        cJSON_AddItemToArray(summaries, summary);
        if (!json_time(summary, "time"))
            return error_set(error, EINVAL, "cannot merge %s: its incident has no time", path);
        json_add_text(summary, "bundle", path);
    }

    AUTO_JSON cJSON *merged = merge_summaries(summaries);
    if (!merged)
        return error_set(error, ENOMEM, "out of memory");
    if (command->wants_json)
        json_print_line(merged);
    else
        merge_text(stdout, merged, command->wants_threads);
    return 0;
}

static int explain(struct store_command *command, struct error *error)
{
    if (command->key && command->keys[1])
        return merge_bundles(command, error);

    AUTO_JSON cJSON *incident = NULL;
    int result = names_a_bundle(command->key) ? bundle_read(command->key, &incident, error)
                                              : store_command_find(command, &incident, error);

    if (!result && command->output)
        result = file_command_protect(command->key, command->output, error)
                     ?: html_write(command->output, PAGE_INCIDENT, incident, error);
    if (!result && command->wants_json)
        json_print_line(incident);
    else if (!result)
        incident_text_explain(stdout, incident, time(NULL), command->wants_threads);
    return result;
}

int command_why(char **argv)
{
    static const struct flag flags[] = {
        {"threads", NULL, "add every process, thread and frame", flag_set_true,
         STORE_COMMAND_FIELD(wants_threads)},
        {"html", "FILE", "also write all of it as one page", flag_set_text, STORE_COMMAND_FIELD(output)},
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline why [ID|PID|POD|JOB|CONTAINER|BUNDLE...] [FLAGS]\n\n"
                 "Explains the latest incident that matches, the latest of all, or the one in a bundle.\n"
                 "Where there is none, it says how that job ended. With several bundles, one from each\n"
                 "node of a job, it names the first failure among them.",
        .needs = "root, to read the store, but not for bundles. The agent need not be running.",
        .examples = "  sudo faultline why\n"
                    "  sudo faultline why 88121 --threads\n"
                    "  sudo faultline why llama-ft-0 --json\n"
                    "  sudo faultline why --html incident.html\n"
                    "  faultline why faultline-7f3a91c2d04e.tar.gz\n"
                    "  faultline why bundles/*.tar.gz",
        .flags = flags,
        .max_keys = SIZE_MAX,
        .run = explain,
    };

    return store_command_run(&command, argv);
}
