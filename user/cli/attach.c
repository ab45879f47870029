#include <string.h>

#include "attach/documents.h"
#include "attach/watcher.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "report/screen.h"

static size_t run_preflights(struct ledger *ledger, struct quarry *quarries)
{
    const struct attach_options *options = ledger->options;
    size_t count = 0;

    ledger_inform(ledger, "%zu pid%s, timeout %.0f s, traceid %s", options->pid_count,
                  options->pid_count == 1 ? "" : "s", (double)options->timeout / 1e9, ledger->traceid);
    for (size_t i = 0; i < options->pid_count; i++) {
        size_t place = 0;
        while (place < count && quarries[place].pid != options->pids[i])
            place++;
        if (place < count)
            continue;
        quarries[count].pid = options->pids[i];
        preflight_run(ledger, &quarries[count++]);
    }
    return count;
}

static void explain_catches(FILE *out, const struct quarry *quarries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!json_member(quarries[i].outcome, "incident"))
            continue;
        fputc('\n', out);
        screen_explain(out, json_member(quarries[i].outcome, "incident"), time(NULL), false);
    }
}

/* Standard output never mixes a document with anything else. */
static void print_result(FILE *out, const struct ledger *ledger, const struct quarry *quarries, size_t count)
{
    const struct attach_options *options = ledger->options;
    const cJSON *line;

    if (options->format == FORMAT_TEXT) {
        cJSON_ArrayForEach (line, ledger->lines)
            if (ledger->is_quiet)
                fprintf(out, "%s\n", line->valuestring);
        return explain_catches(out, quarries, options->no_parse ? 0 : count);
    }
    AUTO_JSON cJSON *document = document_of_run(ledger, quarries, count);
    AUTO_FREE char *text = document_print(document);
    fputs(text ? text : "", out);
    if (options->text_report)
        explain_catches(out == stdout ? stderr : stdout, quarries, count);
}

static int attach(const struct attach_options *options, const struct settings *settings, FILE *out,
                  struct error *error)
{
    AUTO_FREE struct quarry *quarries = calloc(options->pid_count, sizeof(*quarries));
    struct ledger ledger;
    int result = ledger_open(&ledger, options, error);

    if (!result && !quarries)
        result = error_set(error, ENOMEM, "out of memory");
    if (!result) {
        size_t count = run_preflights(&ledger, quarries);
        if (!options->dry_run)
            watchers_run(&ledger, settings, quarries, count);
        print_result(out, &ledger, quarries, count);
        while (count)
            quarry_clear(&quarries[--count]);
        result = (int)ledger.worst;
    }
    ledger_close(&ledger);
    return result;
}

static int read_settings(const struct attach_options *options, struct settings *settings, struct error *error)
{
    const char *words[6] = {"attach"};
    size_t count = 1;

    if (options->state_dir) {
        words[count++] = "--state-dir";
        words[count++] = options->state_dir;
    }
    if (options->config) {
        words[count++] = "--config";
        words[count] = options->config;
    }
    return settings_read(settings, (char **)words, error);
}

static int run(char **argv, enum attach_format format)
{
    struct attach_options options;
    struct settings settings = {0};
    struct error error;
    FILE *out = stdout;
    int result = attach_options_read(&options, argv, format, &error);

    if (!result && options.wants_help)
        return puts(attach_usage) < 0;
    if (!result)
        result = read_settings(&options, &settings, &error);
    if (!result && options.output_file && !(out = fopen(options.output_file, "we")))
        result = error_errno(&error, "cannot write %s", options.output_file);
    if (!result && !options.debugger && !options.cuda_gdb)
        options.debugger = settings.debugger;
    if (!result)
        result = attach(&options, &settings, out, &error);
    if (out && out != stdout && fclose(out))
        result = error_errno(&error, "cannot write %s", options.output_file);
    if (result < 0)
        log_line("%s", error.text);
    settings_free(&settings);
    return result < 0 ? EXIT_USAGE : result;
}

int command_attach(char **argv)
{
    return run(argv, FORMAT_TEXT);
}

int command_vram_excep(char **argv)
{
    return run(argv, FORMAT_GPUDIAG);
}
