#include "escalate/gdb_device.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/signals.h"
#include "base/text.h"
#include "escalate/gdb_dump.h"
#include "escalate/gdb_session.h"
#include "format/gdb_transcript.h"
#include "target/demangle.h"
#include "target/devices.h"
#include "target/python.h"

/* Runtimes take such signals all the time, and each capture is a pause. */
#define MAX_HANDLED_CAPTURES 3
#define HANDLER_TIME (10 * SECOND)
#define TEARDOWN_MS 5000

struct device_run {
    const struct gdb_device_options *options;
    const struct debugger_job *job;
    struct gdb_session session;
    struct mi *mi;
    struct debugger_result *outcome;
    unsigned handled_captures;
};

void debugger_result_clear(struct debugger_result *outcome)
{
    debugger_report_clear(&outcome->report);
    free(outcome->transcript);
    *outcome = (struct debugger_result){0};
}

static void keep_transcript(struct device_run *run)
{
    free(run->outcome->transcript);
    run->outcome->transcript = strdup(mi_transcript(run->mi));
}

static uint64_t evaluate(struct mi *mi, const char *expression)
{
    AUTO_JSON cJSON *answer = NULL;
    struct error ignored;

    mi_command(mi, &answer, &ignored, "-data-evaluate-expression \"(long) %s\"", expression);
    return strtoll(json_text(answer, "value"), NULL, 0);
}

static void add_python_section(struct mi *mi, const struct stacks *stacks)
{
    for (const struct stack *stack = stacks->items; stack < stacks->items + stacks->count; stack++)
        for (size_t i = 0; i < stack->python_count; i++)
            mi_annotate(mi, "Thread %u: File \"%s\", line %u, in %s\n", stack->ns_tid, stack->python[i].file,
                        stack->python[i].line, stack->python[i].function);
}

/* What was printed before a failure is kept. */
static int capture(struct device_run *run, int signal, struct error *error)
{
    struct debugger_result *outcome = run->outcome;
    struct debugger_report *report = &outcome->report;
    const struct target *target = run->job->target;
    struct transcript parsed;

    outcome->time = clock_now();
    outcome->signal = signal;
    outcome->signal_code = signal ? (int)evaluate(run->mi, "$_siginfo.si_code") : 0;
    outcome->signal_address =
        outcome->signal_code > 0 ? evaluate(run->mi, "$_siginfo._sifields._sigfault.si_addr") : 0;
    stacks_free(&report->threads);
    cJSON_Delete(report->device_state);

    int result =
        gdb_dump_sections(run->mi, report->version.debugger == vendor_cuda.debugger, target != NULL, error);
    if (!result && target) {
        result = gdb_query_threads(&run->session.capture, &report->threads, error);
        python_read_stacks(target, &report->threads);
        add_python_section(run->mi, &report->threads);
    }
    if (!result)
        mi_annotate(run->mi, "\n" DUMP_END "\n");
    keep_transcript(run);
    gdb_transcript_parse(mi_transcript(run->mi), false, &parsed);
    demangle_device_state(parsed.device_state);
    report->device_state = parsed.device_state;
    outcome->kind = json_member(parsed.device_state, "exception") ? RESULT_EXCEPTION
                    : signal                                      ? RESULT_SIGNAL
                    : result                                      ? RESULT_NOTHING
                                                                  : RESULT_SNAPSHOT;
    if (*parsed.failure && !result)
        error_format(&report->reason, "the device attach failed: %s", parsed.failure);
    return result;
}

static int fatal_signal_named(const char *name)
{
    static const int fatal[] = {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGSYS};

    for (size_t i = 0; i < COUNT(fatal); i++)
        if (text_starts(name, "SIG") && strcmp(name + 3, signal_abbreviation(fatal[i])) == 0)
            return fatal[i];
    return 0;
}

static bool shows_exception(struct mi *mi)
{
    struct transcript parsed;

    gdb_transcript_parse(mi_transcript(mi), false, &parsed);
    AUTO_JSON cJSON *state = parsed.device_state;
    return json_member(state, "exception");
}

static bool is_repeat_of_result(const struct debugger_result *outcome)
{
    return outcome->kind == RESULT_SIGNAL && clock_now() - outcome->time - outcome->paused < HANDLER_TIME;
}

/* Returns 1 if the wait goes on. The capture of a handled signal is kept only if the process soon dies. */
static int on_stop(struct device_run *run, const cJSON *stop, struct error *error)
{
    const char *name = json_text(stop, "signal-name");
    struct debugger_result *outcome = run->outcome;
    int signal = fatal_signal_named(name);
    uint64_t began = clock_now();
    int result = 0;

    if (text_starts(json_text(stop, "reason"), "exited")) {
        outcome->has_exited = true;
        outcome->kind = is_repeat_of_result(outcome) && !strstr(json_text(stop, "reason"), "normally")
                            ? outcome->kind
                            : RESULT_NOTHING;
        return 0;
    }
    const struct vendor_debugger *debugger = outcome->report.version.debugger;
    bool is_exception =
        (debugger && text_starts(name, debugger->exception_signal)) || shows_exception(run->mi);
    bool is_handled = signal && target_handles(run->job->target, signal);
    bool is_reraise = signal && !is_handled && is_repeat_of_result(outcome) &&
                      (int)evaluate(run->mi, "$_siginfo.si_code") <= 0;
    if (is_exception ||
        (signal && !is_reraise && (!is_handled || run->handled_captures++ < MAX_HANDLED_CAPTURES))) {
        result = capture(run, signal, error);
        outcome->paused = clock_now() - began;
    }
    return result ? result : !is_exception && (!signal || is_handled);
}

static int wait_for_fault(struct device_run *run, struct error *error)
{
    const char *resume = "-exec-continue";
    int result = 1;

    while (result > 0) {
        AUTO_JSON cJSON *stop = NULL;
        mi_clear_transcript(run->mi);
        mi_set_deadline(run->mi, run->options->until);
        if ((result = mi_command(run->mi, NULL, error, "%s", resume)) ||
            (result = mi_await_stop(run->mi, &stop, error))) {
            run->outcome->kind = RESULT_NOTHING;
            return result == -ETIMEDOUT ? 0 : result;
        }
        mi_set_deadline(run->mi, clock_now() + run->options->max_pause);
        /* gdb swallows SIGINT as its user's interrupt, but here it can only be the job's, so pass it on. */
        resume = strcmp(json_text(stop, "signal-name"), "SIGINT") == 0
                     ? "-interpreter-exec console \"signal SIGINT\""
                     : "-exec-continue";
        result = on_stop(run, stop, error);
    }
    return result;
}

static int attach_and_capture(struct device_run *run, struct error *error)
{
    const struct gdb_device_options *options = run->options;
    uint64_t began = clock_now();
    /* With no device open there is no device to attach to, and cuda-gdb is safer not trying. */
    int result = gdb_query_attach(
        &run->session.capture, options->always_attaches_device || devices_are_open(run->job->target), error);

    if (result)
        return result;
    if (options->on_attached)
        options->on_attached(options->context);
    if (options->until && !shows_exception(run->mi))
        return wait_for_fault(run, error);
    result = capture(run, 0, error);
    run->outcome->paused = clock_now() - began;
    return result;
}

static void end_session(struct device_run *run)
{
    if (!run->outcome->transcript && run->mi)
        keep_transcript(run);
    gdb_session_end(&run->session);
}

static void finish(struct device_run *run, const struct candidate *candidate, int result,
                   const struct error *error)
{
    struct debugger_result *outcome = run->outcome;
    struct debugger_report *report = &outcome->report;

    TEXT_COPY(report->path, candidate->path);
    report->from_image = candidate->from_image;
    outcome->was_cancelled = result == -ECANCELED;
    report->status = outcome->kind == RESULT_EXCEPTION ? DEBUGGER_CAPTURED : debugger_status_of(result);
    if (result)
        report->reason = *error;
}

void gdb_device_run(const struct gdb_device_options *options, struct debugger_job job,
                    const struct candidate *candidate, struct debugger_result *outcome)
{
    struct device_run run = {.options = options, .job = &job, .outcome = outcome};
    uint64_t attached_by = clock_now() + options->max_pause;
    struct error error;

    *outcome = (struct debugger_result){0};
    job.deadline = options->until ? options->until + options->max_pause : attached_by;
    int result = gdb_session_start(&run.session, &job, candidate, SANDBOX_DEVICE, &error);
    if ((run.mi = run.session.capture.mi))
        mi_set_deadline(run.mi, attached_by);
    if (!result &&
        !(result = gdb_session_check_version(&run.session, candidate, &outcome->report.version, &error)))
        result = attach_and_capture(&run, &error);
    /* The detach hands a fatal signal on to the program. */
    if (!result && outcome->kind && !outcome->has_exited)
        mi_command(run.mi, NULL, &error, "-target-detach");
    /* A container's pid 1 takes the debugger with it. */
    bool has_ended = result && result != -ECANCELED && !target_is_alive(job.target);
    end_session(&run);
    /* If the process dies during a command, the command fails, but the process has ended only once gdb
     * releases its threads. */
    if (result && !has_ended && strstr(error.text, "No such process"))
        has_ended = target_ends_within(job.target, TEARDOWN_MS);
    if (has_ended) {
        outcome->has_exited = true;
        result = outcome->kind || options->until ? 0 : result;
    }
    finish(&run, candidate, result, &error);
}

void gdb_device_read_core(int core, uint64_t deadline, int cancel, const struct candidate *candidate,
                          struct debugger_result *outcome)
{
    struct debugger_job job = {.core = core, .deadline = deadline, .cancel = cancel};
    struct device_run run = {.job = &job, .outcome = outcome};
    struct error error;
    char command[96];

    *outcome = (struct debugger_result){0};
    int result = gdb_session_start(&run.session, &job, candidate, SANDBOX_CORE, &error);
    run.mi = run.session.capture.mi;
    if (!result &&
        !(result = gdb_session_check_version(&run.session, candidate, &outcome->report.version, &error)) &&
        !outcome->report.version.debugger)
        result = error_set(&error, ENOTSUP, "not cuda-gdb");
    if (!result)
        snprintf(command, sizeof(command), "%s " SANDBOX_CORE_PATH,
                 outcome->report.version.debugger->core_command);
    if (!result && !(result = mi_type(run.mi, command, &error)))
        result = capture(&run, 0, &error);
    end_session(&run);
    finish(&run, candidate, result, &error);
}
