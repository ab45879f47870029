#include "detect/failure.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "arch/snapshot.h"
#include "base/clock.h"
#include "vendor/vendor.h"

/* A program that outlives an error by this long has got over it. */
#define RECOVERY_TIME MINUTE
/* A crash this soon after the lookup of a fatal error comes from the handling of that error. */
#define ERROR_HANDLING_TIME (5 * SECOND)
#define GO_PANIC_STATUS 2

static bool conclude(enum finding_kind kind, const struct process_event *cause, struct finding *finding)
{
    const struct vendor *vendor = vendor_of_api(cause->header.api);
    const struct code *code =
        vendor && finding_properties(kind)->is_driver_error ? vendor_code(vendor, cause->header.code) : NULL;

    *finding = (struct finding){
        .kind = code && code->blame == BLAME_HARDWARE ? FINDING_HARDWARE : kind,
        .time = cause->header.time_ns,
        .cause = cause,
    };
    return true;
}

static bool is_recent(const struct process_event *earlier, const struct process_event *end)
{
    return earlier && end->header.time_ns - earlier->header.time_ns <= RECOVERY_TIME;
}

static bool has_no_progress_since(const struct process_event *earlier, const struct process_event *end)
{
    return is_recent(earlier, end) && end->state.progress == earlier->state.progress;
}

/* The failed init call or version mismatch that the process died of, or NULL. */
static const struct process_event *fatal_start(const struct failure_detector *detector,
                                               const struct process_event *end)
{
    if (detector->has_other_error)
        return NULL;
    if (end->state.failed_init && has_no_progress_since(detector->failed_init, end))
        return detector->failed_init;
    return has_no_progress_since(detector->mismatch, end) ? detector->mismatch : NULL;
}

/* An allocator that is refused frees its cache and tries again, so only a refusal that stood is a cause. */
static bool died_of_failed_alloc(const struct failure_detector *detector, const struct process_event *end)
{
    const struct failed_alloc *failed_alloc = &end->state.failed_alloc;

    if (!failed_alloc->time_ns || end->header.time_ns - failed_alloc->time_ns > RECOVERY_TIME)
        return false;
    /* A framework that gives up raises an exception, so one that does not follow from it shows that it was
     * handled. */
    if (detector->says_other_than_memory &&
        (detector->says_own_bug || failed_alloc->pool_size || end->state.progress != failed_alloc->progress))
        return false;
    return failed_alloc->is_unresolved &&
           (detector->says_no_memory ||
            end->state.progress - failed_alloc->progress < WAITS_AFTER_FAILED_ALLOC);
}

/* BPF limits how many failed allocations it reports, so the cause's event is rebuilt from the process's
 * state. */
static bool conclude_failed_alloc(struct failure_detector *detector, const struct process_event *end,
                                  struct finding *finding)
{
    const struct failed_alloc *failed_alloc = &end->state.failed_alloc;

    if (!(detector->failed_alloc = malloc(sizeof(*detector->failed_alloc))))
        return conclude(FINDING_DEVICE_OOM, end, finding);
    *detector->failed_alloc = (struct process_event){
        .references = 1,
        .header = {.time_ns = failed_alloc->time_ns,
                   .address = failed_alloc->size,
                   .ids = end->header.ids,
                   .kind = EVENT_ALLOC_FAILED,
                   .api = failed_alloc->api,
                   .code = failed_alloc->code},
    };
    return conclude(FINDING_DEVICE_OOM, detector->failed_alloc, finding);
}

/* Whether the fatal signal was raised by, or inside, the handler of the first signal. */
static bool follows_from(const struct process_event *first, const struct process_event *fatal)
{
    const struct event_header *header = &fatal->header;
    bool is_reraise = header->code <= 0 && header->peer == header->ids.pid;

    if (!first)
        return false;
    if (first->header.signal == header->signal && is_reraise)
        return true;
    return first->snapshot && fatal->snapshot && first->header.tid == header->tid &&
           snapshot_has_signal_frame(fatal->snapshot, first->snapshot->thread.registers);
}

static bool on_fatal_signal(struct failure_detector *detector, const struct process_event *fatal,
                            struct finding *finding)
{
    const struct process_event *cause =
        follows_from(detector->first_signal, fatal) ? detector->first_signal : fatal;
    bool gave_up = cause->header.signal == SIGABRT;

    if (has_no_progress_since(detector->named_error, fatal) &&
        (gave_up || (cause->header.code > 0 && fatal->state.first_use_ns &&
                     cause->header.time_ns - detector->named_error->header.time_ns < ERROR_HANDLING_TIME)))
        return conclude(FINDING_DEVICE_FAULT, detector->named_error, finding);
    if (gave_up && died_of_failed_alloc(detector, fatal))
        return conclude_failed_alloc(detector, fatal, finding);
    if (gave_up && fatal_start(detector, fatal))
        return conclude(FINDING_INIT_FAILURE, fatal_start(detector, fatal), finding);
    return conclude(FINDING_CRASH, cause, finding);
}

static bool is_request_to_end(uint32_t signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT ||
           signal == SIGPIPE;
}

/* Shells and runtimes report SIGTERM and Ctrl-C as 128 and the signal's number. CRIU kills what it has
 * dumped. */
static bool is_planned_end(const struct failure_detector *detector, const struct process_event *end)
{
    int status = end->header.code;

    return end->header.flags & AFTER_SIGTERM ||
           (detector->kill && event_is_from_criu(&detector->kill->header)) ||
           is_request_to_end(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) ||
           (is_recent(detector->request, end) && is_request_to_end(detector->request->header.signal));
}

static bool uses_device(const struct process_event *end)
{
    return end->state.announced || end->state.progress || end->state.memory.allocs;
}

/* A rank that closes its connections on its way out lets a peer fail first, and the launcher then ends it. */
static bool conclude_ended(const struct failure_detector *detector, const struct process_event *cause,
                           const struct process_event *end, struct finding *finding)
{
    return detector->has_uncaught_bug && WIFSIGNALED(end->header.code)
               ? conclude(FINDING_EXITED, end, finding)
               : conclude(FINDING_ENDED, cause, finding);
}

static bool on_death_by_signal(const struct failure_detector *detector, const struct process_event *end,
                               struct finding *finding)
{
    const struct process_event *signal =
        WTERMSIG(end->header.code) == SIGKILL ? detector->kill : detector->request;
    uint32_t flags = signal ? signal->header.flags : FROM_OWN_JOB;
    /* Parents end the workers that they forked. */
    bool is_own_doing =
        flags & FROM_OWN_JOB || (flags & FROM_ANCESTOR && end->header.forked_from && !uses_device(end));

    return is_own_doing ? conclude_ended(detector, signal ?: end, end, finding)
                        : conclude(FINDING_KILLED, signal ?: end, finding);
}

static bool on_exit_status(struct failure_detector *detector, const struct process_event *end,
                           struct finding *finding)
{
    int status = end->header.code;
    const struct process_event *kill = detector->kill;

    if (end->header.flags & OOM_VICTIM && (!kill || kill->header.flags & FROM_KERNEL) && WIFSIGNALED(status))
        return conclude(FINDING_HOST_OOM, kill ? kill : end, finding);
    if (is_planned_end(detector, end))
        return conclude_ended(detector, detector->request ?: kill ?: end, end, finding);
    if (!status)
        return false;
    /* BPF sends a handled signal with no fatal one after it only if its handler ended the process. */
    if (detector->first_signal)
        return conclude(FINDING_CRASH, detector->first_signal, finding);
    if (has_no_progress_since(detector->named_error, end))
        return conclude(FINDING_DEVICE_FAULT, detector->named_error, finding);
    /* A server that meets an error may kill its whole tree. */
    if (died_of_failed_alloc(detector, end) &&
        (WIFEXITED(status) || (kill && kill->header.flags & FROM_OWN_JOB)))
        return conclude_failed_alloc(detector, end, finding);
    if (WIFSIGNALED(status))
        return on_death_by_signal(detector, end, finding);
    if (fatal_start(detector, end))
        return conclude(FINDING_INIT_FAILURE, fatal_start(detector, end), finding);
    /* An operator's library allocates where no probe is, and a server may give up before it asks at all. */
    if (detector->says_no_memory && uses_device(end))
        return conclude(FINDING_DEVICE_OOM, end, finding);
    return conclude(detector->has_panicked && WEXITSTATUS(status) == GO_PANIC_STATUS ? FINDING_CRASH
                                                                                     : FINDING_EXITED,
                    end, finding);
}

/* Of several signals of one sort in a short time, the first is kept as the cause. */
static struct process_event **slot_of_signal(struct failure_detector *detector,
                                             const struct process_event *signal)
{
    uint32_t number = signal->header.signal;
    struct process_event **slot = number == SIGKILL ? &detector->kill : &detector->request;

    if ((number >= SIGSTOP && number <= SIGTTOU) ||
        (is_recent(*slot, signal) && is_request_to_end((*slot)->header.signal) == is_request_to_end(number)))
        return &detector->latest;
    return slot;
}

static bool judge(struct failure_detector *detector, struct process_event *event, struct finding *finding)
{
    switch (event->header.kind) {
    case EVENT_FAULT:
        return conclude(FINDING_DEVICE_FAULT, event, finding);
    case EVENT_FATAL_SIGNAL:
        return on_fatal_signal(detector, event, finding);
    case EVENT_TRACED:
        /* The process's own crash reporter may never detach, so the fatal signal is not waited for. */
        return event->header.flags & FROM_OWN_JOB && is_recent(detector->first_signal, event) &&
               conclude(FINDING_CRASH, detector->first_signal, finding);
    case EVENT_EXIT:
        return on_exit_status(detector, event, finding);
    default:
        return false;
    }
}

bool failure_observe(struct failure_detector *detector, struct process_event *event, struct finding *finding)
{
    uint32_t kind = event->header.kind;

    if (kind == EVENT_RECOVERED && detector->has_faulted)
        failure_clear(detector);
    process_event_keep(kind == EVENT_INIT_FAILED    ? &detector->failed_init
                       : kind == EVENT_MISMATCH     ? &detector->mismatch
                       : kind == EVENT_ERROR_NAMED  ? &detector->named_error
                       : kind == EVENT_FIRST_SIGNAL ? &detector->first_signal
                       : kind == EVENT_SIGNALLED    ? slot_of_signal(detector, event)
                                                    : &detector->latest,
                       event);
    if (detector->has_found && !(detector->has_faulted && kind == EVENT_FAULT))
        return false;
    detector->has_found = judge(detector, event, finding);
    detector->has_faulted = kind == EVENT_FAULT;
    /* The latest event is needed only while a finding points at it. */
    if (!detector->has_found)
        process_event_keep(&detector->latest, NULL);
    return detector->has_found;
}

void failure_clear(struct failure_detector *detector)
{
    process_event_keep(&detector->failed_init, NULL);
    process_event_keep(&detector->mismatch, NULL);
    process_event_keep(&detector->named_error, NULL);
    process_event_keep(&detector->first_signal, NULL);
    process_event_keep(&detector->request, NULL);
    process_event_keep(&detector->kill, NULL);
    process_event_keep(&detector->latest, NULL);
    process_event_keep(&detector->failed_alloc, NULL);
    *detector = (struct failure_detector){0};
}
