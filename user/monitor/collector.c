#include "monitor/collector.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "incident/member_debugger.h"
#include "process/process_stacks.h"

bool collector_init(struct collector *collector, struct process *process, const struct check *const *checks)
{
    *collector = (struct collector){.process = process, .checks = checks};
    kernel_read_losses(process->services->kernel, collector->losses_before);
    for (size_t i = 0; checks[i]; i++)
        if (checks[i]->state_size && !(collector->states[i] = calloc(1, checks[i]->state_size)))
            return false;
    return true;
}

void collector_clear(struct collector *collector)
{
    member_free(collector->failure);
    member_free(collector->stalled);
    free(collector->arrivals);
    for (size_t i = 0; i < collector->earlier_count; i++)
        member_free(collector->earlier[i]);
    for (size_t i = 0; i < MAX_CHECKS; i++)
        free(collector->states[i]);
}

struct member *collector_new_member(struct collector *collector, enum finding_kind kind, uint64_t time)
{
    const struct process *process = collector->process;
    struct member *member = calloc(1, sizeof(*member));

    if (!member) {
        log_line("out of memory for the evidence of pid %u", process->target.ids.pid);
        return NULL;
    }
    member->serial = __atomic_add_fetch(&process->services->last_serial, 1, __ATOMIC_RELAXED);
    member->kind = kind;
    member->time = time;
    member->job = process->job;
    member->worked_at = process->activity.worked_at;
    member->last_activity = process->activity.kind;
    member->ids = process->target.ids;
    member->identity = process->target.identity;
    member->state = process->state;
    member->failure_detection = drivers_failure_detection(&process->probes, process->services);
    if (process->state.progress_ns > member->worked_at)
        member->worked_at = process->state.progress_ns;
    RUN_CHECKS(collector, on_new_member, member);
    return member;
}

void collector_describe_stall(struct collector *collector, struct threads *threads, struct member *member)
{
    const struct process *process = collector->process;

    member->stall.activity = process->activity;
    member->kind = process->activity.kind == ACTIVITY_STOPPED ? FINDING_STOPPED : FINDING_HANG;
    if (member->kind == FINDING_STOPPED && process->stopper.time_ns) {
        member->has_cause = true;
        member->cause = process->stopper;
    }
    process_take_thread_stacks(process, threads, member);
    RUN_CHECKS(collector, on_stall, member);
}

/* Only PyTorch's hook for uncaught exceptions puts the rank before the lines. A forked worker inherits the
 * rank and the stderr, and an earlier run of the rank may have written to the same file. */
static bool is_uncaught(const struct process *process, const struct member *member)
{
    char line[QUOTE_BYTES + 32];

    snprintf(line, sizeof(line), "[rank%s]: %s", member->identity.rank, member->stderr_words.exception);
    return stderr_tail_has_uncaught(&process->stderr_tail, process->services) ||
           ((!process->state.forked_from || process->state.announced) && strstr(member->stderr_tail, line) &&
            !stderr_source_may_have_had(&process->stderr_tail.source, line));
}

void collector_read_output(const struct collector *collector, struct member *member)
{
    const struct process *process = collector->process;
    char of_stderr[STDERR_TAIL + 1], of_stdout[STDERR_TAIL + 1];

    stderr_tail_read(&process->stderr_tail, process->services, of_stderr);
    stderr_tail_read_stdout(&process->stderr_tail, process->services, of_stdout);
    member_set_output(member, of_stderr, of_stdout);
    member->is_exception_uncaught = *member->stderr_words.exception && is_uncaught(process, member);
}

/* Returns false if the member must not be submitted. */
static bool prepare(struct collector *collector, struct member *member, bool with_output)
{
    struct process *process = collector->process;
    struct services *services = process->services;

    pod_cache_identify(services->pod_cache, &member->identity);
    if (member->identity.pod_options.opts_out)
        return false;
    kernel_read_losses(services->kernel, member->losses);
    for (size_t cause = 0; cause < LOSS_KINDS; cause++)
        member->losses[cause] -= collector->losses_before[cause];
    if (with_output)
        collector_read_output(collector, member);
    member->ended_at = process->ended_at;
    member->has_ended = process->has_ended;
    member->wait_status = process->wait_status;
    RUN_CHECKS(collector, on_submit, member);
    member->history = process->history;
    /* Waiting bounds the queue's memory while the disk is stuck, and loses nothing. A held process never
     * waits. */
    while (correlator_is_backed_up(services->correlator) && !process_is_held(process))
        clock_sleep(10 * MILLISECOND);
    return true;
}

void collector_submit(struct collector *collector, struct member *member)
{
    if (prepare(collector, member, !member_kind(member)->is_warning))
        correlator_submit(collector->process->services->correlator, member);
}

/* The output of a process that has succeeded is nobody's business. */
void collector_submit_exit(struct collector *collector, struct member *member)
{
    const struct process *process = collector->process;
    struct member *record = member ? member_copy(member) : NULL;

    if (record && prepare(collector, record, process->wait_status)) {
        record->state.memory = process->state.memory;
        record->state.peak_host_pages = process->state.peak_host_pages;
        correlator_submit_exit(process->services->correlator, record);
    }
    member_free(record);
}

struct member *collector_open_fault(struct collector *collector, uint64_t time)
{
    if (!collector->failure) {
        process_refresh(collector->process);
        collector->process->history.has_failed = true;
        collector->failure = collector_new_member(collector, FINDING_DEVICE_FAULT, time);
    } else if (!member_kind(collector->failure)->is_device_fault) {
        collector->failure->kind = FINDING_DEVICE_FAULT;
    }
    return collector->failure;
}

bool collector_has_fault(const struct collector *collector)
{
    return collector->failure && collector->failure->cause.kind == EVENT_FAULT;
}

void collector_close_fault(struct collector *collector, uint64_t time)
{
    if (collector->earlier_count < COUNT(collector->earlier))
        collector->earlier[collector->earlier_count++] = collector->failure;
    else
        member_free(collector->failure);
    collector->failure = NULL;
    collector->log_since = time;
}

bool collector_add_kernel_log(struct collector *collector, struct member *member)
{
    struct process *process = collector->process;
    const struct code *code;
    struct xid_query query = {
        .host_pid = process->target.ids.host_pid,
        .born = collector->log_since ?: process->target.ids.born_ns,
        .faulted_at = member_kind(member)->is_device_fault && member_driver_error(member, &code)
                          ? member->cause.time_ns
                          : 0,
        .devices = &member->devices,
    };
    size_t before = member->log.count;

    recent_xids_find(&process->services->recent_xids, &query, &member->log);
    for (const struct log_entry *entry = member->log.entries; entry < member->log.entries + member->log.count;
         entry++) {
        if (entry->names_owner && !devices_is_pci_name(member->device)) {
            TEXT_COPY(member->device, entry->device);
            device_set_add(&member->devices, entry->device);
        }
        if (entry->xid->role != XID_PROCESS || member_kind(member)->is_stall)
            continue;
        /* The device fault came first, however the process went on to end. */
        if (!member_kind(member)->is_device_fault)
            member->kind = FINDING_DEVICE_FAULT;
        if (entry->time < member->time)
            member->time = entry->time;
    }
    return member->log.count != before;
}

void collector_submit_debugger_result(struct collector *collector, struct member *member,
                                      struct debugger_result *caught)
{
    if (caught->kind == RESULT_EXCEPTION)
        escalation_note_fault(collector->process->services->escalation, &collector->process->target, true);
    member_take_debugger_result(member, caught);
    collector_submit(collector, member);
}
