#include "escalate/debugger.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "escalate/session.h"
#include "escalate/stakeout.h"

enum debugger_status debugger_status_of(int result)
{
    if (result == -ETIMEDOUT || result == -ETIME)
        return DEBUGGER_TIMEOUT;
    return !result ? DEBUGGER_CAPTURED : result == -ENOTSUP ? DEBUGGER_SKIPPED : DEBUGGER_FAILED;
}

static int take_host_side(const struct debugger_job *job, const struct candidate *candidate,
                          struct debugger_report *report, struct error *error)
{
    struct session session;
    int result = session_start(&session, job, candidate, LAUNCH_HOST, error);

    if (!result)
        result = session_greet(&session, candidate, &report->version, error);
    if (!result)
        result = capture_host(&session.capture, &report->threads, error);
    session_end(&session);
    if (job->stacks)
        stacks_mend(&report->threads, job->stacks);
    return result;
}

/* A second run, because this one lets the process move, and may cost it its life. */
static int take_device_side(const struct debugger_job *job, const struct candidate *candidate,
                            struct debugger_report *report, struct error *error)
{
    uint64_t now = clock_now();
    struct catch catch;

    if (!report->version.is_cuda)
        return error_set(error, ENOTSUP, "it needs cuda-gdb");
    if (now >= job->deadline)
        return error_set(error, ETIMEDOUT, "no time was left for it");
    stakeout_run(&(struct stakeout){.most_pause = job->deadline - now, .insists_on_device = true}, *job,
                 candidate, &catch);
    report->device_state = catch.report.device_state;
    catch.report.device_state = NULL;
    error_format(error, "%s",
                 *catch.report.reason.text ? catch.report.reason.text : "cuda-gdb saw no kernel");
    catch_clear(&catch);
    return report->device_state ? 0 : -ENODEV;
}

static void add_reason(struct error *reasons, const char *subject, const struct error *error)
{
    error_format(reasons, "%s%s%s: %s", reasons->text, *reasons->text ? "; " : "", subject, error->text);
}

void debugger_run(const struct debugger_options *options, const struct debugger_job *job,
                  struct debugger_report *report)
{
    struct candidates candidates;
    struct error reasons = {""};
    struct error error;

    choose_debuggers(options->named, options->allow_image ? job->target->root : -1, &candidates);
    report->status = DEBUGGER_SKIPPED;
    if (!candidates.count)
        error_format(&reasons,
                     "no debugger found: install cuda-gdb or gdb beside the agent, or give --debugger");
    for (const struct candidate *candidate = candidates.items;
         candidate < candidates.items + candidates.count; candidate++) {
        debugger_report_clear(report);
        TEXT_COPY(report->path, candidate->path);
        report->from_image = candidate->from_image;

        int result = take_host_side(job, candidate, report, &error);
        report->status =
            result && clock_now() >= job->deadline ? DEBUGGER_TIMEOUT : debugger_status_of(result);
        if (result)
            add_reason(&reasons, candidate->path, &error);
        else if (options->device_attach && take_device_side(job, candidate, report, &error))
            add_reason(&reasons, "the device attach failed", &error);
        if (!result || report->status == DEBUGGER_TIMEOUT || result == -ECANCELED ||
            !target_is_alive(job->target))
            break;
    }
    report->reason = reasons;
}
