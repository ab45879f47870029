#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/atomic_file.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/store_command.h"
#include "kernel/uprobe.h"
#include "marks/level.h"
#include "marks/trace_session.h"
#include "probe/selftest.h"

#define POLL (5 * MILLISECOND)
#define MAX_TRACE (1ULL << 30)
#define MAX_DURATION (120 * MINUTE)
#define WAIT_FOR_STEPS (10 * MINUTE)

static const struct {
    const char *name, *notice;
} endings[] = {
    [TRACE_CUT_SHORT] = {"interrupted", "It was interrupted."},
    [TRACE_DURATION] = {"duration", NULL},
    [TRACE_STEPS] = {"steps", NULL},
    [TRACE_SIZE] = {"size", "It ended early, at the largest size that a trace may have."},
    [TRACE_JOB_STOPPED] = {"stopped", NULL},
    [TRACE_PROCESS_ENDED] = {"process_ended", "It ended early, with the process."},
};

struct profile_command {
    struct store_command base; /* must be first, because its address is used as that of the whole */
    struct trace_session_options options;
    struct target target;
    struct marks_sources sources;
    struct kernel *kernel;
};

static bool read_count(const char *text, uint32_t *count)
{
    size_t digits = strspn(text, "0123456789");

    *count = digits < 10 && !text[digits] ? strtoul(text, NULL, 10) : 0;
    return *count;
}

static int set_steps(void *field, const char *value, struct error *error)
{
    if (!read_count(value, field))
        return error_set(error, EINVAL, "--steps needs a whole number above zero, not \"%s\"", value);
    return 0;
}

static int set_level(void *field, const char *value, struct error *error)
{
    struct trace_session_options *options = field;

    if ((options->level = marks_level(value)) <= 0)
        return error_set(error, EINVAL, "--level needs ERROR, INFO, DETAILED or VERBOSE, not \"%s\"", value);
    return 0;
}

static int set_duration(void *field, const char *value, struct error *error)
{
    if (text_to_duration(value, field) || *(uint64_t *)field > MAX_DURATION)
        return error_set(error, EINVAL,
                         "--duration needs a time such as 500ms, 30s or 5m, up to 2h, not \"%s\"", value);
    return 0;
}

#define FIELD(member) .offset = offsetof(struct profile_command, member)

static const struct flag flags[] = {
    {"duration", "D", "collect for this long: 500ms, 30s, 5m", set_duration, FIELD(options.duration),
     .may_be_empty = true},
    {"steps", "N", "collect N whole steps, within --duration (10m)", set_steps, FIELD(options.steps),
     .may_be_empty = true},
    {"level", "LEVEL", "for the service profiler: ERROR, INFO, DETAILED or VERBOSE (the job's own)",
     set_level, FIELD(options), .may_be_empty = true},
    {"output", "FILE", "where to write (faultline-profile-PID.json)", flag_set_text, FIELD(base.output),
     .letter = 'o'},
    {0},
};

/* The BPF programs are loaded with a scope that holds no process, so only the marks probes will fire. */
static int probe_vendor(struct profile_command *command, struct error *error)
{
    struct uprobes *trial = NULL;
    int result = kernel_new(&(struct kernel_options){.scope = SCOPE_COMMAND}, &command->kernel, error);

    if (result)
        return result;
    bool with_returns = selftest_return_probes(command->kernel, &trial, error) == 0;
    if (!with_returns)
        log_line("spans will show as events, since return probes are not safe here: %s", error->text);
    uprobes_free(trial);
    marks_sources_probe(&command->sources, &command->target, command->kernel, with_returns);
    return 0;
}

static int find_marks(struct profile_command *command, uint32_t pid, struct error *error)
{
    int result;

    if (geteuid())
        return error_set(error, EPERM, "profile needs root; use sudo");
    if (target_open_pid(&command->target, pid))
        return error_set(error, ESRCH, "no process has the pid %u", pid);
    marks_sources_share(&command->sources, &command->target);
    if (marks_sources_need_probes(&command->sources, &command->target) &&
        (result = probe_vendor(command, error)))
        return result;
    if (!command->sources.count)
        return error_set(error, ENOENT,
                         "pid %u (%s) has made no marks: start it with NVTX_INJECTION64_PATH or "
                         "MSTX_INJECTION_PATH set to libfaultline_marks.so, or with the service profiler",
                         pid, command->target.ids.comm);
    return 0;
}

static void show(const struct profile_command *command, const char *path,
                 const struct trace_session_summary *summary)
{
    const struct marks_counts *counters = &summary->counters;
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    char duration[32];

    json_add_text(json, "path", path);
    json_add_integer(json, "pid", command->target.ids.pid);
    json_add_milliseconds(json, "duration_ms", 0, summary->duration);
    json_add_integer(json, "steps", summary->steps);
    json_add_integer(json, "spans", (int64_t)counters->spans);
    json_add_integer(json, "events", (int64_t)counters->events);
    json_add_integer(json, "requests", (int64_t)counters->requests);
    json_add_integer(json, "pool_events", (int64_t)counters->pool_events);
    json_add_integer(json, "lost", (int64_t)counters->lost);
    json_add_text(json, "ended_by", endings[summary->ending].name);
    if (command->base.wants_json)
        return json_print_line(json);
    printf("%s: %s, %u steps, %" PRIu64 " spans, %" PRIu64 " events, %" PRIu64 " requests, %" PRIu64
           " lost\n",
           json_text(json, "path"), text_from_duration(duration, sizeof(duration), summary->duration),
           summary->steps, counters->spans, counters->events, counters->requests, counters->lost);
    if (endings[summary->ending].notice)
        puts(endings[summary->ending].notice);
    else if (summary->steps < command->options.steps)
        printf("The time ran out before %u steps had passed.\n", command->options.steps);
}

/* Signals are blocked and waited for, because dying of one would leave the job's profiler switched on. */
static int collect(struct profile_command *command, struct trace_session_summary *summary,
                   struct error *error)
{
    struct timespec pause = clock_timespec(POLL);
    struct trace_session *session;
    sigset_t stop_signals;

    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    signal(SIGPIPE, SIG_IGN);

    int result = trace_session_begin(&command->sources, &command->target, &command->options, &session, error);
    if (result)
        return result;
    bool goes_on = trace_session_advance(session);
    log_line("profiling pid %u", command->target.ids.pid);
    while (goes_on && sigtimedwait(&stop_signals, NULL, &pause) < 0)
        goes_on = trace_session_advance(session);
    *summary = trace_session_end(session);
    return 0;
}

static int run(struct store_command *base, struct error *error)
{
    struct profile_command *command = (struct profile_command *)base;
    struct trace_session_options *options = &command->options;
    AUTO_ATOMIC_FILE struct atomic_file output = {0};
    struct trace_session_summary summary;
    char name[48];
    uint32_t pid;
    int result;

    if (!base->key)
        return error_set(error, EINVAL, "profile needs a PID; see --help");
    if (!read_count(base->key, &pid))
        return error_set(error, EINVAL, "\"%s\" is not a pid", base->key);
    if (!options->duration && !options->steps)
        return error_set(error, EINVAL, "profile needs --duration or --steps; see --help");
    snprintf(name, sizeof(name), "faultline-profile-%u.json", pid);
    if ((result = find_marks(command, pid, error)) ||
        (result = atomic_file_open(&output, base->output ? base->output : name, 0666, error)))
        return result;
    options->duration = options->duration ? options->duration : WAIT_FOR_STEPS;
    options->out = output.stream;
    if ((result = collect(command, &summary, error)) || (result = atomic_file_commit(&output, error)))
        return result;
    show(command, output.path, &summary);
    return 0;
}

int command_profile(char **argv)
{
    struct profile_command command = {.options.cap = MAX_TRACE};

    command.base = (struct store_command){
        .usage = "Usage: faultline profile PID (--duration D | --steps N) [FLAGS]\n\n"
                 "Switches the collection of a running job's marks on, and off again, and writes its\n"
                 "spans, ranges, steps and requests as a trace for Perfetto.\n"
                 "Ctrl-C ends it early and keeps the trace.",
        .needs = NEEDS_ONLY_ROOT,
        .examples = "  sudo faultline profile 88121 --duration 10s\n"
                    "  sudo faultline profile 88121 --steps 3 -o steps.json",
        .flags = flags,
        .max_keys = 1,
        .run = run,
    };
    target_init(&command.target, &(struct process_ids){0});

    int status = store_command_run(&command.base, argv);
    marks_sources_clear(&command.sources);
    kernel_free(command.kernel);
    target_close(&command.target);
    return status;
}
