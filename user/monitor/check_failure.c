/* Runs the failure detector over a process's events, and submits the fault, crash or kill that it finds. */
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "detect/failure.h"
#include "monitor/fault_hold.h"
#include "process/process_stacks.h"
#include "vendor/cuda_codes.h"

#define RECENT_FREE SECOND
/* A healthy program may keep asking for the names of errors, and must not pay for confirming each. */
#define MAX_CONFIRMATIONS 8

struct failure_check {
    struct failure_detector detector;
    unsigned confirmations;
};

static bool mentions_device(const char *text)
{
    static const char *const words[] = {"cuda",   "gpu", "nvidia", "nccl",  "npu",
                                        "ascend", "acl", "device", "driver"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (text_find_word(text, words[i]))
            return true;
    return false;
}

/* Whether the program is Python, and its stderr shows that it ended for a reason that is not about a device.
 */
static bool has_other_error(const struct process *process)
{
    const struct process_state *state = &process->state;
    char tail[STDERR_TAIL + 1];

    stderr_tail_read(&process->stderr_tail, process->services, tail);

    /* The search begins at the first traceback, because one exception may have been raised while another was
     * handled. */
    const char *traceback = strstr(tail, "Traceback (most recent call last)");
    bool has_stderr = stderr_tail_is_kept(&process->stderr_tail, process->services);
    bool found_none = state->failed_init && (state->failed_init_code == CUDA_NO_DEVICE ||
                                             state->failed_init_code == CUDA_OLD_DRIVER);

    /* Python that needed a GPU and found none says so. Other programs may say it on stdout, or not at all. */
    if (!traceback && !(found_none && has_stderr && process->target.python.layout.runtime))
        return false;
    return !mentions_device(traceback ?: tail);
}

static void judge_last_words(struct failure_detector *detector, const struct collector *collector)
{
    struct member *member = calloc(1, sizeof(*member));

    if (!member)
        return;
    member->identity = collector->process->target.identity;
    collector_read_output(collector, member);

    const struct last_words *words = member_words(member);
    detector->says_no_memory = words->kind == WORDS_DEVICE_MEMORY;
    detector->says_other_than_memory = words->is_unrelated_to_device;
    detector->says_own_bug =
        words->kind == WORDS_PROGRAM_ERROR && !text_starts(words->exception, "AssertionError");
    detector->has_uncaught_bug = member_has_uncaught_bug(member);
    detector->has_panicked = words->kind == WORDS_PANIC;
    member_free(member);
}

static void note_last_free(struct process *process, uint64_t time)
{
    const struct process_state *state = &process->state;
    const struct range *range = &state->freed[(state->freed_count - 1) % FREED_RANGES].range;
    char size[24];

    if (state->freed_count && !(range->flags & CALL_HANDLE) && time - range->time_ns < RECENT_FREE)
        history_note(&process->history, range->time_ns, "freed %s at 0x%llx",
                     text_from_bytes(size, sizeof(size), range->size), range->address);
}

/* A stalled rank that gives up waiting, or is killed for it, has not failed a second time. */
static bool is_end_of_stall(struct collector *collector, const struct finding *finding)
{
    struct stall_membership *stall = collector->stalled ? &collector->stalled->stall : NULL;
    const struct event_header *cause = &finding->cause->header;
    bool gave_up =
        finding->kind == FINDING_EXITED || (finding->kind == FINDING_CRASH && cause->signal == SIGABRT);

    if (!stall || !(gave_up || finding->kind == FINDING_ENDED || finding->kind == FINDING_KILLED))
        return false;
    /* A server's own watchdog kills its ranks with no warning. */
    gave_up |= finding->kind == FINDING_ENDED && cause->signal == SIGKILL && cause->flags & FROM_OWN_JOB &&
               !(cause->flags & AFTER_SIGTERM);
    if (stall->job.state == STALL_CONFIRMED ||
        (finding->kind == FINDING_ENDED && !(gave_up && activity_waits(stall->activity.kind))))
        return true;
    if (!gave_up || !activity_is_stuck(stall->activity.kind))
        return false;
    stall->has_given_up = true;
    return true;
}

/* An error status can be a first cause only in a rank, and otherwise counts as a plain end. Plain ends are
 * submitted only for ranks. */
static bool is_worth_submitting(const struct process *process, struct finding *finding)
{
    bool has_worked = process->state.progress || (process->probes.is_lean && process->state.device);

    if (finding->kind == FINDING_EXITED && !*process->target.identity.rank && !has_worked)
        finding->kind = FINDING_ENDED;
    return !finding_properties(finding->kind)->is_plain_end || process_is_rank(process);
}

/* A job's helper process, which has no driver, matters only if it crashes or is killed by someone but its
 * launcher. */
static bool concerns_the_job(const struct process *process, const struct finding *finding)
{
    const struct event_header *cause = &finding->cause->header;

    return !process->is_helper || process->process_key || finding->kind == FINDING_HOST_OOM ||
           finding->kind == FINDING_CRASH ||
           (finding->kind == FINDING_KILLED && !(cause->flags & FROM_ANCESTOR && cause->ids.parent_leads));
}

/* Returns the member that the finding goes into, or NULL if it adds nothing to what is known. */
static struct member *member_for(struct collector *collector, struct finding *finding)
{
    struct process *process = collector->process;

    if (collector_has_fault(collector) && finding->cause->header.kind == EVENT_FAULT)
        collector_close_fault(collector, collector->failure->cause.time_ns);
    process->history.has_failed = true;
    if (!collector->failure) {
        if (!is_end_of_stall(collector, finding) && is_worth_submitting(process, finding))
            collector->failure = collector_new_member(collector, finding->kind, finding->time);
        return collector->failure;
    }
    /* The kernel log or a debugger has reported the fault already. */
    if (!finding_properties(finding->kind)->adds_to_fault)
        return NULL;
    if (finding->kind == FINDING_HARDWARE)
        collector->failure->kind = finding->kind;
    collector->failure->state = process->state;
    return collector->failure;
}

static void submit_finding(struct collector *collector, struct finding *finding)
{
    struct process *process = collector->process;
    const struct process_event *cause = finding->cause;
    struct member *member = member_for(collector, finding);

    if (!member)
        return;
    /* The process has died of its failed start after all, so this member replaces the warning. */
    if (finding->kind == FINDING_INIT_FAILURE && collector->no_device_serial)
        member->serial = collector->no_device_serial;
    member_set_cause(member, cause);
    member->why_no_wait = collector->why_no_wait;
    if (finding->kind == FINDING_DEVICE_FAULT) {
        note_last_free(process, finding->time);
        escalation_note_fault(process->services->escalation, &process->target, false);
    }
    if (cause->header.kind == EVENT_FAULT)
        return fault_hold_collect(collector, member, cause);
    if (cause->header.kind == EVENT_ERROR_NAMED && !member->debugger.status) {
        member->debugger.status = DEBUGGER_SKIPPED;
        error_format(&member->debugger.reason, "the error was not certain until the process had failed");
    }
    if (event_is_anomaly(cause->header.kind))
        process_take_stacks(process, cause, NULL, member);
    collector_add_kernel_log(collector, member);
    collector_submit(collector, member);
}

static void on_event(void *state, struct collector *collector, struct process_event *event)
{
    struct failure_check *check = state;
    struct process *process = collector->process;
    enum event_kind kind = event->header.kind;
    struct finding finding;

    /* The program has asked for a fatal error's name. If its context is dead, its next launch or query fails
     * too. */
    if (kind == EVENT_ERROR_NAMED &&
        drivers_failure_detection(&process->probes, process->services).method == METHOD_RETURN_PROBES &&
        check->confirmations++ < MAX_CONFIRMATIONS)
        process_set_probes(process, GROUP_CONFIRMING, true);
    if (kind == EVENT_EXIT && (check->detector.failed_init || check->detector.mismatch))
        check->detector.has_other_error = has_other_error(process);
    if (kind == EVENT_EXIT && event->header.code && !check->detector.has_found)
        judge_last_words(&check->detector, collector);
    if (failure_observe(&check->detector, event, &finding) && concerns_the_job(process, &finding))
        submit_finding(collector, &finding);
    if (kind == EVENT_FAULT || kind == EVENT_DISPROVED)
        process_set_probes(process, GROUP_CONFIRMING, false);
}

static void after_probes(void *state, struct collector *collector)
{
    drivers_add_lookups(&collector->process->probes, collector->process->services,
                        &collector->process->target);
}

static void on_end(void *state, struct collector *collector)
{
    failure_clear(&((struct failure_check *)state)->detector);
}

const struct check check_failure = {
    .state_size = sizeof(struct failure_check),
    .on_event = on_event,
    .after_probes = after_probes,
    .on_end = on_end,
};
