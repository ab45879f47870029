#include "decode/members.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/order.h"
#include "base/text.h"
#include "format/log_time.h"
#include "incident/files_evidence.h"
#include "incident/memory_evidence.h"

#define STALL_ID 1
#define UNKNOWN_FAILURE W_EXITCODE(1, 0)

static bool is_crash_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
           signal == SIGILL || signal == SIGTRAP || signal == SIGSYS;
}

bool process_has_stalled(const struct logged_process *process, bool is_in_stall)
{
    const struct logged_error *error = process->error;

    if (error && (error->watchdog.has_timed_out || error->watchdog.has_status) && error->is_victim)
        return true;
    return is_in_stall && !process_has_own_failure(process);
}

static enum finding_kind kind_of(const struct logged_process *process, bool is_in_stall)
{
    static const struct logged_error none;
    const struct logged_error *error = process->error ?: &none;
    const struct code *code = error->device.code;
    enum ending_kind ending = process->ending ? process->ending->text.kind : ENDING_NONE;
    int signal = process_signal(process);

    if (process_has_stalled(process, is_in_stall))
        return FINDING_HANG;
    if (code && code->blame == BLAME_HARDWARE)
        return FINDING_HARDWARE;
    if (error_text_is_fatal(&error->device))
        return FINDING_DEVICE_FAULT;
    if (ending == ENDING_NO_HOST_MEMORY && error->strength < ERROR_FINAL)
        return FINDING_HOST_OOM;
    if (error->strength >= ERROR_RAISED || ending <= ENDING_STATUS) {
        if (error->device.is_out_of_memory || error->device.is_at_start)
            return error->device.is_at_start ? FINDING_INIT_FAILURE : FINDING_DEVICE_OOM;
        /* Python's shutdown often crashes after an exception. */
        if (process->error && (!error->signal || error->is_uncaught))
            return FINDING_EXITED;
    }
    if (is_crash_signal(signal) && (error->signal || ending != ENDING_TORN_DOWN))
        return FINDING_CRASH;
    return ending == ENDING_TORN_DOWN ? FINDING_ENDED
           : ending > ENDING_STATUS   ? FINDING_KILLED
                                      : FINDING_EXITED;
}

static void set_names(struct member *member, const struct job *job, const struct writer *writer)
{
    struct identity *identity = &member->identity;
    char *name = identity->script;
    size_t size = sizeof(identity->script);

    member->ids.pid = member->ids.host_pid = writer->pid > 0 ? writer->pid : 0;
    member->ids.parent = UINT32_MAX;
    if (writer->rank >= 0)
        snprintf(identity->rank, sizeof(identity->rank), "%d", writer->rank);
    else if (*writer->name && (writer->pid < 0 || strchr(writer->name, ' ')))
        text_copy(name, size, writer->name);
    else if (writer->local_rank >= 0)
        snprintf(name, size, "local rank %d", writer->local_rank);
    else if (writer->pid >= 0)
        snprintf(name, size, *writer->name ? "process %d (%.24s)" : "process %d%s", writer->pid,
                 writer->name);
    else if (writer->task >= 0)
        snprintf(name, size, "task %d", writer->task);
    else
        text_copy(name, size, job->processes.count > 1 ? "a process" : "the job");
    if (job->slurm_job)
        snprintf(identity->slurm.number, sizeof(identity->slurm.number), "%" PRIu64, job->slurm_job);
}

static void set_stack(struct member *member, const char *text, const char *module)
{
    struct stack *stack = text || *module ? calloc(1, sizeof(*stack)) : NULL;

    if (!stack)
        return;
    member->stacks = (struct stacks){stack, 1};
    if (*module && (stack->frames = calloc(1, sizeof(struct frame)))) {
        TEXT_COPY(stack->frames->module, module);
        stack->count = 1;
    }
    stack->python = text ? calloc(MAX_FRAMES, sizeof(struct frame)) : NULL;
    for (struct fields fields = {0}; stack->python && stack->python_count < MAX_FRAMES &&
                                     (text = pattern_match(text, "%F\t%l\t%U\n", &fields));) {
        struct frame *frame = &stack->python[stack->python_count++];

        FIELD_TEXT(&fields, 'F', frame->file);
        FIELD_TEXT(&fields, 'U', frame->function);
        frame->line = field_index(&fields, 'l', 0);
    }
}

static void set_driver_error(struct member *member, const struct error_text *error)
{
    if (!error->code || !(member_kind(member)->is_driver_error || member->kind == FINDING_DEVICE_OOM) ||
        error->has_own_limit)
        return;
    member->has_cause = true;
    member->cause.kind = error->is_out_of_memory ? EVENT_ALLOC_FAILED
                         : error->is_at_start    ? EVENT_INIT_FAILED
                                                 : EVENT_FAULT;
    member->cause.code = error->code->number;
    while (vendor_of_api(member->cause.api) != error->vendor)
        member->cause.api++;
}

static void set_memory(struct member *member, const struct error_text *error)
{
    struct oom_evidence *oom =
        member->kind == FINDING_DEVICE_OOM && error->request ? EVIDENCE_ADD(member, oom) : NULL;

    if (!oom)
        return;
    oom->failed_alloc = (struct failed_alloc){
        .size = error->request,
        .live_bytes = (int64_t)(error->held ?: error->reserved ?: error->allocated),
        .pool_size = error->capacity ? error->request : 0,
        .pool_allocated = error->allocated,
        .pool_reserved = error->reserved > error->allocated ? error->reserved : error->allocated,
        .account = member->state.device && member->state.device <= MAX_DEVICES ? member->state.device - 1 : ACCOUNT_UNKNOWN};
    oom->usage.capacity = error->capacity;
    oom->usage.used = error->capacity > error->free ? (int64_t)(error->capacity - error->free) : 0;
    if (oom->usage.used < oom->failed_alloc.live_bytes)
        oom->usage.used = oom->failed_alloc.live_bytes;
}

static void set_error(struct member *member, const struct logged_error *error)
{
    AUTO_FREE char *text = NULL;

    member->state.device = error->device.device ?: member->state.device;
    if (asprintf(&text, "%s\n%s", error->assertion ?: "", error->text ?: "") >= 0)
        member_set_output(member, text, "");
    *member->stderr_tail = '\0';
    comm_error_read(error->comm_line ?: "", &member->comm_error);
    if (error->is_victim)
        member->stderr_words.kind = WORDS_PEER;
    if (member_kind(member)->is_stall && error->watchdog.timeout < member->time)
        member->stall.job.since = member->time - error->watchdog.timeout;
    set_driver_error(member, &error->device);
    set_memory(member, &error->device);
}

static void set_ending(struct member *member, const struct logged_process *process)
{
    const struct ending_text *ending = process->ending ? &process->ending->text : &(struct ending_text){0};
    int signal = member->kind == FINDING_CRASH ? process_signal(process) : ending->signal;

    member->has_ended = signal || ending->status;
    member->wait_status = signal ?: ending->status ? W_EXITCODE(ending->status, 0) : UNKNOWN_FAILURE;
    if (member->kind != FINDING_CRASH)
        return;
    member->has_cause = true;
    member->cause.kind = EVENT_FATAL_SIGNAL;
    member->cause.signal = signal;
    member->cause.code = ending->signal_code;
    member->cause.address = ending->address;
}

static int by_line(const void *a, const void *b)
{
    const struct quote *first = a, *second = b;

    return ORDER(first->file, second->file) ?: ORDER(first->line, second->line);
}

static void cite_error(const struct findings *findings, cJSON *lines, const struct logged_error *error)
{
    struct quote quotes[MAX_QUOTES];

    memcpy(quotes, error->quotes, sizeof(quotes));
    qsort(quotes, error->quote_count, sizeof(*quotes), by_line);
    for (size_t i = 0; i < error->quote_count; i++)
        findings_cite(findings, lines, quotes[i].file, quotes[i].line, quotes[i].text);
}

static void cite_dump(const struct findings *findings, cJSON *lines, const struct logged_process *process)
{
    const struct dumped_group *groups = process->dump->groups.items, *shown = groups;
    char text[256] = "The dump has no operations.";

    for (size_t i = process->dump->groups.count; i-- > 0;)
        shown = group_place_waits(&groups[i].place) ? &groups[i] : shown;
    if (process->dump->groups.count && shown->place.waiting.sequence)
        snprintf(text, sizeof(text), "In group %s, %s %" PRIu64 " has not finished.", shown->place.name,
                 shown->place.waiting.name, shown->place.waiting.sequence);
    else if (process->dump->groups.count && shown->place.transfer_count)
        snprintf(text, sizeof(text), "In group %s, a transfer with rank %d has not finished.",
                 shown->place.name, shown->place.transfers->peer);
    else if (process->dump->groups.count)
        snprintf(text, sizeof(text),
                 "All that it has begun has finished: in group %s, up to collective %" PRIu64 ".",
                 shown->place.name, shown->place.joined);
    findings_cite(findings, lines, process->dump_file, 0, text);
}

static void set_evidence(struct member *member, const struct findings *findings,
                         const struct logged_process *process)
{
    struct files_evidence *files = EVIDENCE_ADD(member, files);
    const struct logged_error *error = process->error;
    const struct logged_ending *ending = process->ending;

    if (!files)
        return;
    files->vendor = error ? error->device.vendor : NULL;
    files->ending = ending && member->kind == FINDING_KILLED ? ending->text.kind : ENDING_NONE;
    files->is_from_dump = !error && !ending;
    files->lines = cJSON_CreateArray();
    TEXT_COPY(files->host, process->writer.host);
    log_time_text(files->logged_at, sizeof(files->logged_at),
                  error && error->has_own_time ? error->time
                  : ending                     ? ending->text.time
                                               : 0);
    if (error)
        cite_error(findings, files->lines, error);
    if (process->dump)
        cite_dump(findings, files->lines, process);
    if (ending)
        findings_cite(findings, files->lines, ending->quote.file, ending->quote.line, ending->quote.text);
}

struct member *member_from_files(const struct findings *findings, const struct job *job,
                                 const struct logged_process *process, bool is_in_stall)
{
    struct member *member = calloc(1, sizeof(*member));

    if (!member)
        return NULL;
    member->serial = member->time = process->order;
    member->kind = kind_of(process, is_in_stall);
    member->state.device = process->writer.device + 1U;
    if (member_kind(member)->is_stall)
        member->stall = (struct stall_membership){.id = STALL_ID,
                                                  .job.state = STALL_CONFIRMED,
                                                  .has_given_up = true,
                                                  .activity.kind = ACTIVITY_IN_COLLECTIVE};
    set_evidence(member, findings, process);
    /* Its lines are all its own, whichever rank of a group they name. */
    if (process->error)
        set_error(member, process->error);
    set_names(member, job, &process->writer);
    set_ending(member, process);
    set_stack(member,
              process->error && process->error->stack ? process->error->stack
              : process->dump                         ? process->dump->stack
                                                      : NULL,
              process->ending && member->kind == FINDING_CRASH ? process->ending->text.module : "");
    return member;
}
