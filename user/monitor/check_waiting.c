/* For a process that `faultline arm` has told to wait at a device exception: notices that it waits, and
 * attaches cuda-gdb for the device's state. */
#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/system_calls.h"
#include "monitor/collector.h"
#include "monitor/message.h"
#include "process/process_stacks.h"
#include "vendor/arming.h"

/* What libcuda 575 and 595 print as they turn the wait off. The first row that fits counts. */
static const struct {
    const char *words, *reason;
} refusals[] = {
    {"with other developer tools. Disabling attach",
     "the driver does not allow that beside another developer tool, such as a profiler"},
    {"with CUDA checkpoint. Disabling attach",
     "the driver does not allow that in a job that uses CUDA checkpoints"},
    {"with CUDA in Graphics. Disabling attach",
     "the driver does not allow that in a context that is shared with graphics"},
    {"on this platform. Disabling CUDA attach", "the driver allows no late attach on this platform"},
    {"Disabling attach on exception", "the driver turned that off; its reason is on the job's stderr"},
};

struct waiting_check {
    bool has_attached;
};

static bool may_be_waiting(void *state, struct collector *collector)
{
    const struct process *process = collector->process;
    const struct identity *identity = &process->target.identity;

    return process->process_key && identity->arming.waits && !identity->arming.dumps &&
           !identity->pod_options.opts_out && !((struct waiting_check *)state)->has_attached &&
           !process->has_ended && !collector->why_no_wait;
}

/* The job can print anything, so it is ended only if cuda-gdb has seen the exception. */
static void end_if_confirmed(struct collector *collector, enum result_kind kind)
{
    struct process *process = collector->process;

    if (kind != RESULT_EXCEPTION || !process->target.identity.arming.has_marker)
        return;
    history_note(&process->history, clock_now(), "faultline ends the process, which `arm` had made wait");
    sys_pidfd_send_signal(process->target.proc, SIGKILL, NULL, 0);
}

static void attach(struct waiting_check *check, struct collector *collector, bool has_said_so)
{
    struct process *process = collector->process;
    struct member *member = has_said_so ? collector_open_fault(collector, clock_now()) : NULL;
    struct threads threads = {0};
    struct debugger_result caught;

    check->has_attached = has_said_so;
    if (member) {
        history_note(&process->history, member->time, "it says that it waits on a device exception");
        process_take_thread_stacks(process, &threads, member);
        collector_submit(collector, member);
    }
    threads_free(&threads);
    escalation_attach_device(process->services->escalation, &process->target, &process->hold_state, 0, -1,
                             &caught);
    if (!member && caught.kind == RESULT_EXCEPTION) {
        check->has_attached = true;
        member = collector_open_fault(collector, caught.time);
    }
    if (member) {
        collector_submit_debugger_result(collector, member, &caught);
        end_if_confirmed(collector, caught.kind);
    }
    debugger_result_clear(&caught);
}

static void look_for_refusal(struct collector *collector)
{
    struct process *process = collector->process;

    if (!stderr_tail_has_seen(&process->stderr_tail, process->services, "attach on exception"))
        return;
    for (size_t i = 0; i < COUNT(refusals) && !collector->why_no_wait; i++)
        if (stderr_tail_has_seen(&process->stderr_tail, process->services, refusals[i].words))
            collector->why_no_wait = refusals[i].reason;
    if (collector->why_no_wait)
        log_line("pid %u " ARMING_NO_WAIT "%s", process->target.ids.pid, collector->why_no_wait);
}

/* With is_stalled, a process that `arm` started gets the debugger even if it has not said that it waits. */
static void look_for_wait(struct waiting_check *check, struct collector *collector, bool is_stalled)
{
    struct process *process = collector->process;
    char message[160];

    if (may_be_waiting(check, collector))
        look_for_refusal(collector);
    if (!may_be_waiting(check, collector))
        return;
    /* The pid is part of the search, because ranks may share a log file. */
    snprintf(message, sizeof(message), ARMING_WAIT_MESSAGE "%u)", process->target.ids.ns_pid);
    bool has_said_so = stderr_tail_has_seen(&process->stderr_tail, process->services, message);
    if (has_said_so || (is_stalled && process->target.identity.arming.has_marker))
        attach(check, collector, has_said_so);
}

static void on_poll(void *state, struct collector *collector)
{
    look_for_wait(state, collector, false);
}

static void on_message(void *state, struct collector *collector, const struct message *message)
{
    if (message->kind == MESSAGE_STALL && message->stall.job.state == STALL_CONFIRMED &&
        activity_is_stuck(collector->process->activity.kind))
        look_for_wait(state, collector, true);
}

/* A call that returns a fatal error has not waited. */
static void on_event(void *state, struct collector *collector, struct process_event *event)
{
    if (event->header.kind != EVENT_FAULT || !may_be_waiting(state, collector))
        return;
    look_for_refusal(collector);
    collector->why_no_wait =
        collector->why_no_wait ?: "the driver returned the error, and was not seen to say why";
}

const struct check check_waiting = {
    .state_size = sizeof(struct waiting_check),
    .on_event = on_event,
    .on_poll = on_poll,
    .wants_poll = may_be_waiting,
    .on_message = on_message,
};
