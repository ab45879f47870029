#include <string.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/file_command.h"
#include "cli/slurm_script.h"
#include "report/owner_report.h"
#include "slurm/handled.h"
#include "slurm/owner_file.h"
#include "store/summary.h"

struct search {
    struct job_owner owner;
    char action[48];
    const char *state_dir; /* NULL keeps the incidents of which the owner has been told */
    cJSON *reports;
};

static int read_number(const char *name, uint32_t *number, struct error *error)
{
    const char *value = getenv(name);
    uint64_t parsed = 0;

    if (!value || !*value)
        return error_set(error, EINVAL, "%s is not set: this command is for Slurm's Epilog, which sets it",
                         name);

    int result = file_command_number(name, value, 0, &parsed, error);

    *number = (uint32_t)parsed;
    return !result && parsed >= UINT32_MAX ? error_set(error, EINVAL, "%s is too large", name) : result;
}

static int read_owner(struct job_owner *owner, bool needs_group, struct error *error)
{
    uint32_t job;

    *owner = (struct job_owner){.job = getenv("SLURM_JOB_ID"), .directory = getenv("SLURM_JOB_WORK_DIR")};
    return read_number("SLURM_JOB_ID", &job, error)
               ?: read_number("SLURM_JOB_UID", &owner->uid, error)
               ?: needs_group ? read_number("SLURM_JOB_GID", &owner->gid, error)
                              : 0;
}

static void add_report(void *context, const char *document)
{
    struct search *search = context;
    AUTO_JSON cJSON *incident = cJSON_Parse(document);

    if (summary_is_failure(incident) &&
        !(search->state_dir && handled_has(search->state_dir, search->action, incident)))
        cJSON_AddItemToArray(search->reports,
                             owner_report_of(incident, search->owner.job, search->owner.uid));
}

/* The store is closed afterwards, so that no process with the owner's rights has it open. */
static int find_reports(struct store_command *command, struct search *search, uint64_t deadline,
                        struct error *error)
{
    struct store *store = NULL;

    slurm_script_await_agent(command, deadline);

    int result = store_open_for_reading(command->settings.state_dir, &store, error)
                     ?: store_each_of_job(store, search->owner.job, add_report, search, error);

    store_close(store);
    return result < 0 ? result : 0;
}

static int tell_owner(struct store_command *command, uint64_t deadline, struct error *error)
{
    AUTO_JSON cJSON *reports = cJSON_CreateArray();
    AUTO_FREE char *text = NULL;
    struct search search = {.state_dir = command->settings.state_dir, .reports = reports};
    size_t size;
    int result = read_owner(&search.owner, true, error);

    if (result)
        return result;
    snprintf(search.action, sizeof(search.action), "told-%.24s", search.owner.job);
    if ((result = find_reports(command, &search, deadline, error)) || !cJSON_GetArraySize(reports))
        return result;

    FILE *out = open_memstream(&text, &size);

    if (!out)
        return error_set(error, ENOMEM, "out of memory");
    owner_report_print(out, reports);
    fclose(out);
    if ((result = owner_file_append(&search.owner, text, deadline, error)))
        return result;
    if ((result = handled_add(search.state_dir, search.action, reports)))
        return error_set(error, -result, "a requeued job may be told again: cannot write in %s: %s",
                         search.state_dir, strerror(-result));
    return 0;
}

static int run(struct store_command *command, struct error *error)
{
    AUTO_JSON cJSON *reports = cJSON_CreateArray();
    struct search search = {.reports = reports};
    bool prints = command->only_prints || command->wants_json;

    if (geteuid())
        return error_set(error, EPERM, "slurm-epilog needs root, which Slurm's Epilog has; use sudo");

    int result = read_owner(&search.owner, !prints, error);

    if (result || !prints)
        return result ?: slurm_script_run(command, tell_owner);
    if ((result = find_reports(command, &search, slurm_script_deadline(command), error)))
        return result;
    if (command->wants_json)
        json_print_line(reports);
    else
        owner_report_print(stdout, reports);
    return 0;
}

int command_slurm_epilog(char **argv)
{
    static const struct flag flags[] = {
        {"print", NULL, "print what the owner would read, and write nothing", flag_set_true,
         STORE_COMMAND_FIELD(only_prints)},
        SLURM_SCRIPT_TIMEOUT_FLAG,
        {0},
    };
    struct store_command command = {
        .usage = "Usage: faultline slurm-epilog [FLAGS]\n\n"
                 "Tells the owner of a Slurm job why it failed on this node, with no other user's data. It\n"
                 "adds that to a batch job's output, or else to faultline-JOB.out in the working directory,\n"
                 "with the owner's rights. Slurm's Epilog names the job in SLURM_JOB_ID, SLURM_JOB_UID and\n"
                 "SLURM_JOB_GID. It exits 1 if it could not write, so let Slurm run it through the script\n"
                 "share/faultline/slurm/epilog, which never fails.",
        .needs = NEEDS_STORE,
        .examples = "  sudo SLURM_JOB_ID=4242 SLURM_JOB_UID=1000 faultline slurm-epilog --print",
        .flags = flags,
        .run = run,
    };

    return store_command_run(&command, argv);
}
