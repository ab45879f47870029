#include "attach/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* A watcher that nobody sees must not stay for ever, unless it is told to. */
#define BACKGROUND_TIMEOUT (24 * 60 * MINUTE)

const char attach_usage[] =
    "Usage: faultline attach PID... [FLAGS]\n\n"
    "Attaches cuda-gdb to running processes, waits for a device exception or a fatal signal, and stores what "
    "it\n"
    "sees as an incident. No agent is needed. Exits 0 if all is well, 1 after a warning, and 2 after an "
    "error\n"
    "or a catch.\n\n"
    "Flags:\n"
    "  --foreground           wait here and print the result; otherwise it goes on in the background\n"
    "  --now                  capture at once, in the foreground\n"
    "  --dry-run              only run the checks\n"
    "  -t, --timeout SECS     give up after this long; 0 is never (never; in the background, a day)\n"
    "  --debugger PATH        a cuda-gdb on this side (the first one found)\n"
    "  --cuda-gdb PATH        a cuda-gdb in the job's image (" DEFAULT_IMAGE_DEBUGGER
    ", if this side has none)\n"
    "  --force                use one that is older than 12.6, or of no known version\n"
    "  --json                 the same as --format json\n"
    "  --format FORMAT        text, json, or gpudiag for vram_excep's keys (text)\n"
    "  -f, --output-file FILE write the result there\n"
    "  --text-report          with JSON in the foreground, also explain each catch\n"
    "  --no-parse             keep the dump, but do not read it\n"
    "  --check-dir DIR        where the logs go (/var/log/sysak/vram_excep)\n"
    "  --[no-]keep-logs       whether dump.log stays (it does)\n"
    "  --ilog-file FILE       where background results are appended (/var/sysom/ilog/prof_kmsg)\n"
    "  --instance ID          the node's id, for those results\n"
    "  --state-dir DIR, --config FILE   as for run\n\n"
    "Examples:\n"
    "  faultline attach --foreground $(pgrep -f train.py)\n"
    "  faultline attach --now 88121\n"
    "  faultline attach --dry-run --cuda-gdb /opt/cuda/bin/cuda-gdb 88121";

enum {
    CUDA_GDB = 256,
    DEBUGGER,
    NO_PARSE,
    KEEP_LOGS,
    NO_KEEP_LOGS,
    TEXT_REPORT,
    CHECK_DIR,
    ILOG_FILE,
    FOREGROUND,
    INSTANCE,
    NOW,
    DRY_RUN,
    FORCE,
    JSON,
    FORMAT,
    STATE_DIR,
    CONFIG
};

static const struct option flags[] = {
    {"timeout", required_argument, NULL, 't'},
    {"output-file", required_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"cuda-gdb", required_argument, NULL, CUDA_GDB},
    {"debugger", required_argument, NULL, DEBUGGER},
    {"no-parse", no_argument, NULL, NO_PARSE},
    {"keep-logs", no_argument, NULL, KEEP_LOGS},
    {"no-keep-logs", no_argument, NULL, NO_KEEP_LOGS},
    {"text-report", no_argument, NULL, TEXT_REPORT},
    {"check-dir", required_argument, NULL, CHECK_DIR},
    {"ilog-file", required_argument, NULL, ILOG_FILE},
    {"foreground", no_argument, NULL, FOREGROUND},
    {"instance", required_argument, NULL, INSTANCE},
    {"now", no_argument, NULL, NOW},
    {"dry-run", no_argument, NULL, DRY_RUN},
    {"force", no_argument, NULL, FORCE},
    {"json", no_argument, NULL, JSON},
    {"format", required_argument, NULL, FORMAT},
    {"state-dir", required_argument, NULL, STATE_DIR},
    {"config", required_argument, NULL, CONFIG},
    {0},
};

static bool is_whole_number(const char *text)
{
    return *text && strlen(text) < 10 && !text[strspn(text, "0123456789")];
}

static int set_timeout(struct attach_options *options, const char *text, struct error *error)
{
    if (is_whole_number(text))
        options->timeout = strtoull(text, NULL, 10) * SECOND;
    else if (text_to_duration(text, &options->timeout))
        return error_set(error, EINVAL,
                         "--timeout: \"%s\" is not 0 or more seconds, nor a duration such as 5m", text);
    return 0;
}

static int set_format(struct attach_options *options, const char *text, struct error *error)
{
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_GPUDIAG] = "gpudiag"};

    for (options->format = FORMAT_TEXT; options->format <= FORMAT_GPUDIAG; options->format++)
        if (strcmp(text, names[options->format]) == 0)
            return 0;
    return error_set(error, EINVAL, "--format: \"%s\" is not one of text, json and gpudiag", text);
}

static int set_flag(struct attach_options *options, int flag, struct error *error)
{
    const char **const texts[] = {
        [CUDA_GDB] = &options->cuda_gdb,   [DEBUGGER] = &options->debugger, [CHECK_DIR] = &options->check_dir,
        [ILOG_FILE] = &options->ilog_file, [INSTANCE] = &options->instance, [STATE_DIR] = &options->state_dir,
        [CONFIG] = &options->config,       ['f'] = &options->output_file};
    bool *const switches[CONFIG + 1] = {[NO_PARSE] = &options->no_parse,
                                        [KEEP_LOGS] = &options->keep_logs,
                                        [TEXT_REPORT] = &options->text_report,
                                        [FOREGROUND] = &options->foreground,
                                        [NOW] = &options->now,
                                        [DRY_RUN] = &options->dry_run,
                                        [FORCE] = &options->force,
                                        ['h'] = &options->wants_help};

    if (texts[flag])
        *texts[flag] = optarg;
    else if (switches[flag])
        *switches[flag] = true;
    else if (flag == NO_KEEP_LOGS)
        options->keep_logs = false;
    else if (flag == 't')
        return set_timeout(options, optarg, error);
    else
        return set_format(options, flag == JSON ? "json" : optarg, error);
    return 0;
}

static int read_pids(struct attach_options *options, char **words, struct error *error)
{
    for (; *words; words++) {
        if (!is_whole_number(*words) || !strtoul(*words, NULL, 10))
            return error_set(error, EINVAL, "\"%s\" is not a pid", *words);
        if (options->pid_count == MAX_ATTACHED)
            return error_set(error, EINVAL, "at most %d pids can be given", MAX_ATTACHED);
        options->pids[options->pid_count++] = strtoul(*words, NULL, 10);
    }
    return options->pid_count ? 0 : error_set(error, EINVAL, "a PID is needed; see --help");
}

int attach_options_read(struct attach_options *options, char **argv, enum attach_format format,
                        struct error *error)
{
    bool has_timeout = false;
    int count = 0;

    *options = (struct attach_options){.format = format,
                                       .keep_logs = true,
                                       .check_dir = "/var/log/sysak/vram_excep",
                                       .ilog_file = "/var/sysom/ilog/prof_kmsg"};
    while (argv[count])
        count++;
    opterr = 0;
    for (int flag, result; (flag = getopt_long(count, argv, ":t:f:h", flags, NULL)) != -1;) {
        if (flag == '?' && optopt && optopt < CUDA_GDB)
            return error_set(error, EINVAL, "-%c is no flag, and a pid is above 0; see --help", optopt);
        if (flag == '?' || flag == ':')
            return error_set(error, EINVAL,
                             flag == ':' ? "%s needs a value" : "unknown or ambiguous flag %s; see --help",
                             argv[optind - 1]);
        if ((result = set_flag(options, flag, error)))
            return result;
        has_timeout |= flag == 't';
    }
    options->foreground |= options->now;
    if (!options->foreground && !has_timeout)
        options->timeout = BACKGROUND_TIMEOUT;
    if (options->instance && !*options->instance)
        options->instance = NULL;
    return options->wants_help ? 0 : read_pids(options, argv + optind, error);
}
