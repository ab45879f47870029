#include <errno.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/reader.h"
#include "report/screen.h"

static void print_incident(void *context, const char *document)
{
    const struct reader *reader = context;
    AUTO_JSON cJSON *incident = reader->json ? NULL : cJSON_Parse(document);

    if (incident)
        screen_explain(stdout, incident, time(NULL), reader->threads);
    else
        puts(document);
}

static int explain(const struct reader *reader, struct store *store, struct error *error)
{
    int count = store_find(store, reader->key, print_incident, (void *)reader, error);

    if (count)
        return count < 0 ? count : EXIT_SUCCESS;
    if (reader->key)
        return error_set(error, ENOENT, "no incident has the id, pid, pod, job or container \"%s\"",
                         reader->key);
    log_line("no incidents have been recorded");
    return EXIT_FAILURE;
}

int command_why(char **argv)
{
    struct reader reader = {
        .usage =
            "Usage: faultline why [ID|PID|POD|JOB|CONTAINER] [--threads] [--json] [--state-dir DIR] "
            "[--config FILE]\n\n"
            "Explains the latest incident that matches, or the latest of all. --threads adds every thread's\n"
            "whole stack. The agent need not be running.\n\n"
            "Examples:\n"
            "  faultline why\n"
            "  faultline why 88121 --threads\n"
            "  faultline why llama-ft-0 --json",
        .explains_one = true,
        .read = explain,
    };

    return reader_run(&reader, argv);
}
