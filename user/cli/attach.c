#include <string.h>

#include "attach/json.h"
#include "attach/wait.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "report/incident_text.h"

struct request {
    struct attach_options options;
    struct settings settings;
};

/* Runs the checks, and returns the number of processes. A pid that is given twice counts once. */
static size_t check_processes(struct attach_results *results, struct attach_process *processes)
{
    const struct attach_options *options = results->options;
    size_t count = 0;

    attach_results_add_info(results, "%zu pid%s, timeout %.0f s, traceid %s", options->pid_count,
                            options->pid_count == 1 ? "" : "s", (double)options->timeout / 1e9,
                            results->traceid);
    for (size_t i = 0; i < options->pid_count; i++) {
        size_t index = 0;
        while (index < count && processes[index].pid != options->pids[i])
            index++;
        if (index < count)
            continue;
        processes[count].pid = options->pids[i];
        attach_checks_run(results, &processes[count++]);
    }
    return count;
}

static void explain_results(FILE *out, const struct attach_process *processes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!json_member(processes[i].outcome, "incident"))
            continue;
        fputc('\n', out);
        incident_text_explain(out, json_member(processes[i].outcome, "incident"), time(NULL), false);
    }
}

/* Standard output never holds both a JSON document and text. */
static void print_result(FILE *out, const struct attach_results *results,
                         const struct attach_process *processes, size_t count)
{
    const struct attach_options *options = results->options;
    const cJSON *line;

    if (options->format == FORMAT_TEXT) {
        cJSON_ArrayForEach (line, results->lines)
            if (results->is_quiet)
                fprintf(out, "%s\n", line->valuestring);
        return explain_results(out, processes, options->no_parse ? 0 : count);
    }
    AUTO_JSON cJSON *document = attach_json_of_run(results, processes, count);
    AUTO_FREE char *text = attach_json_print(document);
    fputs(text ? text : "", out);
    if (options->text_report)
        explain_results(out == stdout ? stderr : stdout, processes, count);
}

static int attach(const struct attach_options *options, const struct settings *settings, FILE *out,
                  struct error *error)
{
    AUTO_FREE struct attach_process *processes = calloc(options->pid_count, sizeof(*processes));
    struct attach_results results;
    int result = attach_results_open(&results, options, error);

    if (!result && !processes)
        result = error_set(error, ENOMEM, "out of memory");
    if (!result) {
        size_t count = check_processes(&results, processes);
        if (!options->dry_run)
            attach_wait_run(&results, settings, processes, count);
        print_result(out, &results, processes, count);
        while (count)
            attach_process_clear(&processes[--count]);
        result = (int)results.worst;
    }
    attach_results_close(&results);
    return result;
}

static int run(void *context, char **pids, struct error *error)
{
    struct request *request = context;
    struct attach_options *options = &request->options;
    FILE *out = stdout;
    int result = attach_options_finish(options, pids, error) ?: settings_load(&request->settings, error);

    if (result)
        return result;
    if (options->output_file && !(out = fopen(options->output_file, "we")))
        return error_errno(error, "cannot write %s", options->output_file);
    if (!options->debugger && !options->cuda_gdb)
        options->debugger = request->settings.debugger;
    result = attach(options, &request->settings, out, error);
    if (out != stdout && fclose(out))
        result = error_errno(error, "cannot write %s", options->output_file);
    return result;
}

static int refuse_flag(void *context, char *word, struct error *error)
{
    if (word[1] != '-')
        return error_set(error, EINVAL, "-%c is no flag, and a pid is above 0; see --help", word[1]);
    return error_set(error, EINVAL, "unknown or ambiguous flag %s; see --help", word);
}

static int parse_and_run(char **argv, enum attach_format format)
{
    static const char *const settings[] = {"state-dir", "config", NULL};
    struct request request = {0};
    struct arguments arguments = {
        .usage = "Usage: faultline attach PID... [FLAGS]\n\n"
                 "Attaches cuda-gdb to running processes, waits for a device exception or a fatal signal,\n"
                 "and stores what it sees as an incident. Exits 0 if all is well, 1\n"
                 "after a warning, and 2 after an error or a catch.",
        .needs = NEEDS_ONLY_ROOT,
        .examples = "  sudo faultline attach --foreground $(pgrep -f train.py)\n"
                    "  sudo faultline attach --now 88121\n"
                    "  sudo faultline attach --dry-run --cuda-gdb /opt/cuda/bin/cuda-gdb 88121",
        .groups = {attach_options_init(&request.options, format),
                   settings_flag_group(&request.settings, settings)},
        .max_operands = SIZE_MAX,
        .is_lenient = true,
        .take_unknown = refuse_flag,
        .context = &request,
    };
    int status = arguments_run(&arguments, argv, run);

    settings_free(&request.settings);
    return status;
}

int command_attach(char **argv)
{
    return parse_and_run(argv, FORMAT_TEXT);
}

int command_vram_excep(char **argv)
{
    return parse_and_run(argv, FORMAT_GPUDIAG);
}
