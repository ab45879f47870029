#include "attach/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

/* A process that waits in the background must not stay for ever, unless --timeout 0 asks for that. */
#define BACKGROUND_TIMEOUT DAY
#define DEFAULT_CHECK_DIR "/var/log/sysak/vram_excep"
#define DEFAULT_ILOG_FILE "/var/sysom/ilog/prof_kmsg"

static bool is_whole_number(const char *text)
{
    return *text && strlen(text) < 10 && !text[strspn(text, "0123456789")];
}

static int set_timeout(void *whole, const char *text, struct error *error)
{
    struct attach_options *options = whole;

    options->has_timeout = true;
    if (is_whole_number(text))
        options->timeout = strtoull(text, NULL, 10) * SECOND;
    else if (text_to_duration(text, &options->timeout))
        return error_set(error, EINVAL,
                         "--timeout: \"%s\" is not 0 or more seconds, nor a duration such as 5m", text);
    return 0;
}

static int set_format(void *field, const char *text, struct error *error)
{
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_GPUDIAG] = "gpudiag"};

    for (size_t i = 0; i < COUNT(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *(enum attach_format *)field = (enum attach_format)i;
            return 0;
        }
    }
    return error_set(error, EINVAL, "--format: \"%s\" is not one of text, json and gpudiag", text);
}

static int set_json_format(void *field, const char *text, struct error *error)
{
    return set_format(field, "json", error);
}

static int set_false(void *field, const char *text, struct error *error)
{
    *(bool *)field = false;
    return 0;
}

#define FIELD(member) .offset = offsetof(struct attach_options, member)

static const struct flag flags[] = {
    {"foreground", NULL, "wait here and print the result; otherwise it goes on in the background",
     flag_set_true, FIELD(foreground)},
    {"now", NULL, "capture at once, in the foreground", flag_set_true, FIELD(now)},
    {"dry-run", NULL, "only run the checks", flag_set_true, FIELD(dry_run)},
    {"timeout", "SECS", "give up after this long; 0 is never (never; in the background, a day)", set_timeout,
     .letter = 't'},
    {"debugger", "PATH", "a cuda-gdb on this side (the first one found)", flag_set_text, FIELD(debugger),
     .may_be_empty = true},
    {"cuda-gdb", "PATH", "a cuda-gdb in the job's image (" DEFAULT_IMAGE_DEBUGGER ", if this side has none)",
     flag_set_text, FIELD(cuda_gdb), .may_be_empty = true},
    {"force", NULL, "use one that is older than 12.6, or of no known version", flag_set_true, FIELD(force)},
    {"json", NULL, "the same as --format json", set_json_format, FIELD(format)},
    {"format", "text|json|gpudiag", "gpudiag has vram_excep's keys (text)", set_format, FIELD(format)},
    {"output-file", "FILE", "write the result there", flag_set_text, FIELD(output_file), .letter = 'f'},
    {"text-report", NULL, "with JSON in the foreground, also explain each catch", flag_set_true,
     FIELD(text_report)},
    {"no-parse", NULL, "keep the dump, but do not read it", flag_set_true, FIELD(no_parse)},
    {"check-dir", "DIR", "where the logs go (" DEFAULT_CHECK_DIR ")", flag_set_text, FIELD(check_dir),
     .may_be_empty = true},
    {"keep-logs", NULL, "keep dump.log (the default)", flag_set_true, FIELD(keep_logs)},
    {"no-keep-logs", NULL, "remove dump.log at the end", set_false, FIELD(keep_logs)},
    {"ilog-file", "FILE", "where background results are appended (" DEFAULT_ILOG_FILE ")", flag_set_text,
     FIELD(ilog_file), .may_be_empty = true},
    {"instance", "ID", "the node's id, for those results", flag_set_text, FIELD(instance),
     .may_be_empty = true},
    {0},
};

struct flag_group attach_options_init(struct attach_options *options, enum attach_format format)
{
    *options = (struct attach_options){
        .format = format, .keep_logs = true, .check_dir = DEFAULT_CHECK_DIR, .ilog_file = DEFAULT_ILOG_FILE};
    return (struct flag_group){.flags = flags, .values = options};
}

int attach_options_finish(struct attach_options *options, char **pids, struct error *error)
{
    options->foreground |= options->now;
    if (!options->foreground && !options->has_timeout)
        options->timeout = BACKGROUND_TIMEOUT;
    if (options->instance && !*options->instance)
        options->instance = NULL;
    for (; *pids; pids++) {
        if (!is_whole_number(*pids) || !strtoul(*pids, NULL, 10))
            return error_set(error, EINVAL, "\"%s\" is not a pid", *pids);
        if (options->pid_count == MAX_ATTACHED)
            return error_set(error, EINVAL, "at most %d pids can be given", MAX_ATTACHED);
        options->pids[options->pid_count++] = strtoul(*pids, NULL, 10);
    }
    return options->pid_count ? 0 : error_set(error, EINVAL, "a PID is needed; see --help");
}
