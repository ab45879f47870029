#include <string.h>

#include "base/arguments.h"
#include "base/atomic_file.h"
#include "base/cleanup.h"
#include "base/interrupt.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/file_command.h"
#include "report/html.h"
#include "timeline/analysis.h"
#include "timeline/analysis_text.h"
#include "timeline/compare.h"
#include "timeline/read.h"
#include "timeline/to_memory_viz.h"
#include "timeline/to_perfetto.h"

enum picture {
    PICTURE_HTML,
    PICTURE_PERFETTO,
    PICTURE_MEMORY_VIZ,
    PICTURES,
};

struct request {
    struct analysis_options options;
    const char *pictures[PICTURES]; /* the path to write each to, or NULL */
    const char *other;              /* the timeline of --compare */
    bool json, as_msmemscope;
};

static int write_page(FILE *out, struct timeline *timeline, const cJSON *analysis, struct error *error)
{
    return html_print(out, PAGE_ANALYSIS, analysis, error);
}

static int (*const picture_writers[PICTURES])(FILE *, struct timeline *, const cJSON *,
                                              struct error *) = {[PICTURE_HTML] = write_page,
                                                                 [PICTURE_PERFETTO] = to_perfetto_write,
                                                                 [PICTURE_MEMORY_VIZ] = to_memory_viz_write};

static int set_format(void *as_msmemscope, const char *value, struct error *error)
{
    if (strcmp(value, "msmemscope") != 0 && strcmp(value, "text") != 0)
        return error_set(error, EINVAL, "--format takes text or msmemscope, not \"%s\"", value);
    *(bool *)as_msmemscope = strcmp(value, "msmemscope") == 0;
    return 0;
}

static int set_skip_steps(void *field, const char *value, struct error *error)
{
    return file_command_number("--skip-steps", value, 0, field, error);
}

static int set_leak_steps(void *field, const char *value, struct error *error)
{
    return file_command_number("--leak-steps", value, 1, field, error);
}

static int set_window(void *field, const char *value, struct error *error)
{
    if (text_to_duration(value, field))
        return error_set(error, EINVAL, "--window takes a duration such as 500ms or 30s, not \"%s\"", value);
    return 0;
}

#define FIELD(member) .offset = offsetof(struct request, member)

static const struct flag flags[] = {
    {"format", "msmemscope", "print the leaks and gaps in msMemScope's words", set_format,
     FIELD(as_msmemscope)},
    {"compare", "OTHER", "set another run beside this one", flag_set_text, FIELD(other)},
    {"html", "FILE", "draw it as one page", flag_set_text, FIELD(pictures[PICTURE_HTML])},
    {"perfetto", "FILE", "write a trace for ui.perfetto.dev", flag_set_text,
     FIELD(pictures[PICTURE_PERFETTO])},
    {"memory-viz", "FILE", "write a snapshot for pytorch.org/memory_viz", flag_set_text,
     FIELD(pictures[PICTURE_MEMORY_VIZ])},
    {"skip-steps", "N", "the first N steps are warm-up (1)", set_skip_steps, FIELD(options.steps.skip_steps)},
    {"leak-steps", "N", "a block that outlives N more steps is a leak (1)", set_leak_steps,
     FIELD(options.steps.leak_steps)},
    {"window", "DURATION", "the span over which churn is judged (a quarter of the file, up to 60s)",
     set_window, FIELD(options.window)},
    {0},
};

static int check_request(const struct request *request, const char *source, struct error *error)
{
    int result = 0;

    if (request->as_msmemscope && (request->json || request->other))
        return error_set(error, EINVAL, "--format msmemscope does not go with %s",
                         request->json ? "--json" : "--compare");
    for (int i = 0; i < PICTURES && !result; i++) {
        const char *path = request->pictures[i];

        for (int earlier = 0; path && earlier < i; earlier++)
            if (request->pictures[earlier] && strcmp(request->pictures[earlier], path) == 0)
                return error_set(error, EINVAL, "two outputs are both named %s", path);
        result =
            file_command_protect(source, path, error) ?: file_command_protect(request->other, path, error);
    }
    return result;
}

static int compare(const struct request *request, cJSON *analysis, struct error *error)
{
    AUTO_TIMELINE struct timeline *timeline = NULL;
    AUTO_JSON cJSON *other = NULL;
    int result = timeline_read(request->other, &timeline, error)
                     ?: analysis_run(timeline, &request->options, &other, error);

    if (!result)
        compare_add(analysis, other);
    return result;
}

static int write_picture(const struct request *request, enum picture picture, struct timeline *timeline,
                         const cJSON *analysis, struct error *error)
{
    AUTO_INTERRUPT sigset_t mask = interrupt_defer();
    AUTO_ATOMIC_FILE struct atomic_file output = {0};

    if (!request->pictures[picture])
        return 0;
    return atomic_file_open(&output, request->pictures[picture], 0666, error)
               ?: picture_writers[picture](output.stream, timeline, analysis, error) ?: atomic_file_commit(&output, error);
}

static int run_analysis(void *context, char **operands, struct error *error)
{
    const char *source = operands[0];
    const struct request *request = context;
    struct analysis_options options = request->options;
    AUTO_TIMELINE struct timeline *timeline = NULL;
    AUTO_JSON cJSON *analysis = NULL;

    if (!source)
        return error_set(error, EINVAL, "a SOURCE is needed; see --help");
    options.with_curves = request->pictures[PICTURE_HTML];

    int result = check_request(request, source, error) ?: timeline_read(source, &timeline, error);
    result = result ?: analysis_run(timeline, &options, &analysis, error);
    if (!result && request->other)
        result = compare(request, analysis, error);
    for (int picture = 0; picture < PICTURES && !result; picture++)
        result = write_picture(request, picture, timeline, analysis, error);
    if (result)
        return result;

    analysis_drop_curves(analysis);
    if (request->json)
        json_print_line(analysis);
    else if (request->other)
        compare_print(stdout, analysis);
    else if (request->as_msmemscope)
        analysis_text_print_msmemscope(stdout, analysis);
    else
        analysis_text_print(stdout, analysis);
    return json_member(analysis, "leak_count") ||
           json_member(json_member(analysis, "comparison"), "leak_count");
}

int command_analyze(char **argv)
{
    struct request request = {.options.steps = STEPS_DEFAULTS};
    struct arguments arguments = {
        .usage = "Usage: faultline analyze SOURCE [FLAGS]\n\n"
                 "Finds the peak, unfreed blocks, per-step leaks, churn and waste in a memory timeline,\n"
                 "and exits 1 if a block leaked. SOURCE is a torch_npu profiler folder, a PyTorch trace\n"
                 "(.json or .json.gz) or memory snapshot (.pickle), or a MemScope CSV file or database.",
        .needs = NEEDS_NO_ROOT,
        .examples = "  faultline analyze trace.json.gz --html memory.html\n"
                    "  faultline analyze before.csv --compare after.csv",
        .groups = {{.flags = flags, .values = &request}, arguments_json_group(&request.json)},
        .max_operands = 1,
        .is_lenient = true,
        .context = &request,
    };

    return arguments_run(&arguments, argv, run_analysis);
}
