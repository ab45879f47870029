#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/store_command.h"
#include "decode/account.h"
#include "decode/paths.h"
#include "report/account_text.h"
#include "report/html.h"

#define LOGGED_PROBLEMS 20

/* A lone file that could not be read whole is an error, as a caller must not take a part for all of it. */
static int check_files(const cJSON *account, bool is_lone, struct error *error)
{
    const cJSON *skipped = json_member(account, "skipped"), *item;
    int count = cJSON_GetArraySize(skipped), logged = 0;

    if (json_number(account, "files_read") &&
        !(is_lone && count && !cJSON_GetArraySize(json_member(account, "incidents"))))
        return 0;
    if (count == 1)
        return error_set(error, ENODATA, "%s", json_text(skipped->child, "text"));
    cJSON_ArrayForEach (item, skipped)
        if (logged++ < LOGGED_PROBLEMS)
            log_line("%s", json_text(item, "text"));
    return error_set(error, ENODATA, "none of the %d files is understood", count);
}

static void print_json(const cJSON *account, bool is_lone, bool is_object)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, json_member(account, "notes"))
        if (json_member(item, "line"))
            log_line("%s:%.0f: %s", json_text(item, "file"), json_number(item, "line"),
                     json_text(item, "text"));
        else
            log_line("%s: %s", json_text(item, "file"), json_text(item, "text"));
    cJSON_ArrayForEach (item, json_member(account, "skipped"))
        if (!is_lone)
            log_line("%s", json_text(item, "text"));
    json_print_line(is_object ? json_member(account, "incidents")->child : json_member(account, "incidents"));
}

static int report(const struct store_command *command, const cJSON *account, bool is_lone,
                  bool has_one_object, struct error *error)
{
    const cJSON *skipped = json_member(account, "skipped");
    bool is_object = is_lone && has_one_object && cJSON_GetArraySize(json_member(account, "incidents")) == 1;
    int result = check_files(account, is_lone, error);

    if (!result && command->output)
        result = html_write(command->output, PAGE_ACCOUNT, account, error);
    if (result)
        return result;
    if (command->wants_json)
        print_json(account, is_lone, is_object);
    else
        account_text(stdout, account,
                     (struct account_style){.names_files = !is_lone,
                                            .has_headings = !is_object,
                                            .is_whole = command->wants_threads});
    return is_lone && skipped->child ? error_set(error, EIO, "%s", json_text(skipped->child, "text")) : 0;
}

static int decode(struct store_command *command, struct error *error)
{
    struct findings findings = {0};
    struct file_reader reader = {.findings = &findings, .debugger = command->settings.debugger};

    if (!command->key)
        return error_set(error, EINVAL, "a PATH is needed, or - for standard input; see --help");
    settings_check_debugger(&command->settings, &reader.debugger_problem);

    int result = paths_read(&reader, command->keys, error);
    AUTO_JSON cJSON *account = result ? NULL : account_make(&findings);
    bool is_lone = !command->keys[1] && !reader.has_container, has_one_object = findings.object_count == 1;

    file_reader_clear(&reader);
    account_free_findings(&findings);
    if (!result && !account)
        return error_set(error, ENOMEM, "out of memory");
    return result ?: report(command, account, is_lone, has_one_object, error);
}

int command_decode(char **argv)
{
    static const struct flag flags[] = {
        {"threads", NULL, "add every process, and a kernel's registers, source and instructions",
         flag_set_true, STORE_COMMAND_FIELD(wants_threads)},
        {"html", "FILE", "also write the account as one HTML page", flag_set_text,
         STORE_COMMAND_FIELD(output)},
        {0},
    };
    struct store_command command = {
        .usage =
            "Usage: faultline decode PATH... [FLAGS]\n\n"
            "Explains what a failed job left behind: its own logs, PyTorch's\n"
            "flight recorder dumps, kernel logs, nvidia-bug-report, compute-sanitizer's output, cuda-gdb\n"
            "transcripts, GPU cores (through cuda-gdb), and Ascend's plogs and overflow dumps.\n"
            "A PATH is a file, a folder, an archive, or - for standard input.",
        .needs = NEEDS_NO_ROOT,
        .examples = "  faultline decode slurm-4242.out\n"
                    "  faultline decode logs/ ~/.cache/torch/ nvidia-bug-report.log.gz --html failure.html\n"
                    "  faultline decode core_1764250282_node1_3756036.nvcudmp --json\n"
                    "  kubectl logs --previous train-0 | faultline decode -",
        .flags = flags,
        .takes_debugger = true,
        .max_keys = SIZE_MAX,
        .run = decode,
    };

    return store_command_run(&command, argv);
}
