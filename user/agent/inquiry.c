#include "agent/inquiry.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/document.h"
#include "target/unwind.h"

#define UNWIND_TIME (10 * SECOND)
#define RECENT_FREE SECOND

void inquiry_init(struct inquiry *inquiry, struct services *services, const struct target *target,
                  uint64_t ticket)
{
    *inquiry = (struct inquiry){.services = services, .target = target, .custody.ticket = ticket};
    kernel_read_losses(services->kernel, inquiry->losses_before);
}

void inquiry_clear(struct inquiry *inquiry)
{
    incident_free(inquiry->failure);
    inquiry->failure = NULL;
}

static void file_incident(struct inquiry *inquiry, struct incident *incident, bool is_new)
{
    struct verdict verdict;
    struct error error = {"out of memory"};

    kernel_read_losses(inquiry->services->kernel, incident->losses);
    for (size_t cause = 0; cause < LOSS_KINDS; cause++)
        incident->losses[cause] -= inquiry->losses_before[cause];
    verdict_reach(incident, &verdict);

    AUTO_FREE char *document = document_write(incident, &verdict);
    struct store_row row = {
        .id = incident->id,
        .wall_time = incident->wall_time,
        .fingerprint = verdict.fingerprint,
        .pid = incident->who.pid,
        .pod = incident->identity.pod,
        .job = incident->identity.job,
        .container = incident->identity.container,
        .document = document,
    };
    int evicted = document ? store_put(inquiry->services->store, &row, &error) : -ENOMEM;

    if (is_new)
        log_line("incident %s: %s", incident->id, verdict.summary);
    if (evicted > 0)
        log_line("--quota pushed out %d older incident%s", evicted, evicted == 1 ? "" : "s");
    if (evicted < 0) {
        log_line("cannot store incident %s (%s); it follows here", incident->id, error.text);
        fprintf(stderr, "%s\n", document ? document : "");
    }
}

static void take_stacks(struct inquiry *inquiry, struct incident *incident, const struct snapshot *snapshot,
                        const struct threads *others, uint64_t deadline)
{
    if (snapshot)
        unwind(inquiry->target, snapshot, others, deadline, &incident->stacks, &incident->stack_flaw);
    else if (incident->has_cause)
        error_format(&incident->stack_flaw, "the ring was too full to carry it");
}

static void escalate(struct inquiry *inquiry, struct incident *incident, const struct snapshot *snapshot)
{
    struct escalator *escalator = inquiry->services->escalator;
    const struct occurrence *fault = &incident->cause;
    struct hold hold;
    bool is_held =
        escalator_take_over(escalator, inquiry->target, &inquiry->custody, fault, &hold, &incident->debugger);
    uint64_t now = clock_now();

    if (fault->hold == HOLD_TAKEN)
        incident->paused = now - fault->time_ns;
    /* Half of what is left is kept for the debugger. */
    take_stacks(inquiry, incident, snapshot, is_held ? &hold.threads : NULL,
                is_held ? now / 2 + hold.deadline / 2 : now + UNWIND_TIME);
    file_incident(inquiry, incident, true);
    if (!is_held)
        return;
    escalator_debug(escalator, inquiry->target, &inquiry->custody, fault, &hold, &incident->debugger);
    now = clock_now();
    incident->paused = now - fault->time_ns;
    if (*incident->debugger.path)
        inquiry->traced_until = now < hold.deadline ? now : hold.deadline;
    file_incident(inquiry, incident, false);
}

static void note_last_free(struct history *history, const struct incident *incident)
{
    const struct process_state *state = &incident->state;
    const struct range *range = &state->freed[(state->freed_count - 1) % FREED_RANGES];
    char size[24];

    if (state->freed_count && !(range->flags & CALL_HANDLE) && incident->time - range->time_ns < RECENT_FREE)
        history_note(history, range->time_ns, "last free: %s at 0x%llx",
                     text_from_bytes(size, sizeof(size), range->size), range->address);
}

void inquiry_open(struct inquiry *inquiry, const struct finding *finding)
{
    struct incident *incident = incident_new(finding, inquiry->target, &inquiry->history);
    const struct snapshot *snapshot = finding->cause ? finding->cause->snapshot : NULL;

    if (!incident) {
        log_line("out of memory for an incident of pid %u", inquiry->target->who.pid);
        return;
    }
    if (finding->kind == FINDING_DEVICE_FAULT)
        note_last_free(&inquiry->history, incident);
    if (finding->kind != FINDING_CHURN) {
        history_mark_failure(&inquiry->history, finding->time);
        inquiry->failure = incident;
    }
    if (incident->has_cause && incident->cause.kind == EVENT_FAULT) {
        escalate(inquiry, incident, snapshot);
        return;
    }
    if (incident->has_cause && incident->cause.kind == EVENT_ERROR_NAMED) {
        incident->debugger.status = DEBUGGER_SKIPPED;
        error_format(&incident->debugger.reason, "the error was not certain until the process had failed");
    }
    if (finding->kind == FINDING_CHURN)
        kernel_read_process(inquiry->services->kernel, incident->who.pid, &incident->state);
    take_stacks(inquiry, incident, snapshot, NULL, clock_now() + UNWIND_TIME);
    file_incident(inquiry, incident, true);
    if (finding->kind == FINDING_CHURN)
        incident_free(incident);
}

void inquiry_follow(struct inquiry *inquiry, const struct occurrence *event)
{
    struct incident *failure = inquiry->failure;

    if (!failure)
        return;
    if (event->kind == EVENT_RESUMED) {
        /* SIGCONT does not end a debugger's stop. */
        failure->paused =
            (event->time_ns > inquiry->traced_until ? event->time_ns : inquiry->traced_until) - failure->time;
    } else if (event->kind == EVENT_EXIT) {
        failure->has_ended = true;
        failure->wait_status = event->code;
    } else if (event->kind == EVENT_FAULT && event->time_ns != failure->time && event->hold == HOLD_TAKEN) {
        escalator_disarm(inquiry->services->escalator, inquiry->target,
                         &inquiry->custody); /* it is dying anyway */
        return;
    } else {
        return;
    }
    file_incident(inquiry, failure, false);
}
