#include "report/document.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"

static const char *const blame_names[] = {
    [BLAME_UNKNOWN] = "unknown",     [BLAME_SOFTWARE] = "software", [BLAME_HARDWARE] = "hardware",
    [BLAME_NEIGHBOUR] = "neighbour", [BLAME_EXTERNAL] = "external",
};

static const char *const debugger_names[] = {
    [DEBUGGER_CAPTURED] = "captured",
    [DEBUGGER_SKIPPED] = "skipped",
    [DEBUGGER_FAILED] = "failed",
    [DEBUGGER_TIMEOUT] = "timeout",
};

static const char *const loss_names[LOSS_KINDS] = {
    [LOSS_EVENT_RING] = "event_ring",       [LOSS_FAULT_RING] = "fault_ring",
    [LOSS_PROCESS_TABLE] = "process_table", [LOSS_RANGE_TABLE] = "range_table",
    [LOSS_SCOPE_TABLE] = "scope_table",     [LOSS_CALL_STORAGE] = "call_storage",
    [LOSS_MAPPING_RING] = "mapping_ring",
};

static void add_time(cJSON *object, const char *name, uint64_t wall_time)
{
    struct timespec time = clock_timespec(wall_time);
    struct tm parts;
    char text[48];
    size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&time.tv_sec, &parts));

    snprintf(text + length, sizeof(text) - length, ".%06ldZ", time.tv_nsec / 1000);
    json_add_text(object, name, text);
}

/* To the microsecond. */
static void add_milliseconds(cJSON *object, const char *name, uint64_t from, uint64_t to)
{
    int64_t microseconds = (int64_t)(to - from) / 1000;

    cJSON_AddNumberToObject(object, name, (double)microseconds / 1000);
}

static void fill_frame(cJSON *object, const struct frame *frame)
{
    json_add_text(object, "function", frame->function);
    json_add_text(object, "file", frame->file);
    if (frame->line)
        json_add_integer(object, "line", frame->line);
    json_add_text(object, "module", frame->module);
    if (*frame->module)
        json_add_address(object, "offset", frame->offset);
    json_add_address(object, "address", frame->address);
    if (frame->inlined)
        cJSON_AddTrueToObject(object, "inlined");
}

static void add_stack(cJSON *object, const struct stack *stack)
{
    cJSON *frames = cJSON_AddArrayToObject(object, "stack");

    for (size_t i = 0; i < stack->count; i++)
        fill_frame(json_append_object(frames), &stack->frames[i]);
}

static void add_threads(cJSON *object, const struct stacks *stacks)
{
    cJSON *threads = stacks->count ? cJSON_AddArrayToObject(object, "threads") : NULL;

    for (const struct stack *stack = stacks->items; stack < stacks->items + stacks->count; stack++) {
        cJSON *thread = json_append_object(threads);

        if (stack->tid)
            json_add_integer(thread, "tid", stack->tid);
        json_add_integer(thread, "ns_tid", stack->ns_tid);
        json_add_text(thread, "name", stack->name);
        add_stack(thread, stack);
    }
}

static void add_process(cJSON *root, const struct incident *incident)
{
    const struct identity *identity = &incident->identity;
    cJSON *process = cJSON_AddObjectToObject(root, "process");

    json_add_integer(process, "pid", incident->who.pid);
    json_add_integer(process, "ns_pid", incident->who.ns_pid);
    json_add_text(process, "comm", incident->who.comm);
    json_add_integer(process, "uid", incident->who.uid);
    json_add_text(process, "executable", identity->executable);
    json_add_text(process, "container", identity->container);
    json_add_text(process, "pod", identity->pod);
    json_add_text(process, "job", identity->job);
    if (*identity->rank)
        json_add_integer(process, "rank", strtol(identity->rank, NULL, 10));
    if (incident->state.device)
        json_add_integer(process, "device", incident->state.device - 1);
    if (incident->has_ended && WIFSIGNALED(incident->wait_status))
        json_add_integer(process, "exit_signal", WTERMSIG(incident->wait_status));
    else if (incident->has_ended)
        json_add_integer(process, "exit_code", WEXITSTATUS(incident->wait_status));
}

static void add_error(cJSON *root, const struct occurrence *cause, const struct verdict *verdict)
{
    cJSON *error = cJSON_AddObjectToObject(root, "error");

    json_add_text(error, "vendor", verdict->vendor->name);
    json_add_text(error, "api", vendor_api(cause->api)->name);
    json_add_integer(error, "code", cause->code);
    json_add_text(error, "name", verdict->code ? verdict->code->name : NULL);
    if (cause->kind == EVENT_ERROR_NAMED)
        cJSON_AddTrueToObject(error, "inferred");
}

static void add_signal(cJSON *root, const struct occurrence *cause)
{
    cJSON *signal = cJSON_AddObjectToObject(root, "signal");
    char name[24];

    json_add_integer(signal, "number", cause->signal);
    json_add_text(signal, "name", signal_name(name, sizeof(name), (int)cause->signal));
    json_add_integer(signal, "code", cause->code);
    if (cause->code > 0 && cause->code != SI_KERNEL)
        json_add_address(signal, "address", cause->address);
    if (cause->peer)
        json_add_integer(signal, "sender_pid", cause->peer);
}

static void add_activity(cJSON *root, const struct incident *incident)
{
    const struct process_state *state = &incident->state;
    cJSON *calls = NULL;

    for (unsigned api = 0; api < MAX_APIS; api++) {
        if (!state->calls[api] || !vendor_api(api))
            continue;
        calls = calls ? calls : cJSON_AddObjectToObject(root, "calls");
        json_add_integer(calls, vendor_api(api)->name, (int64_t)state->calls[api]);
    }
    if (!state->memory.allocs)
        return;

    cJSON *memory = cJSON_AddObjectToObject(root, "memory");

    json_add_integer(memory, "live_bytes", state->memory.live_bytes);
    json_add_integer(memory, "peak_bytes", state->memory.peak_bytes);
    json_add_integer(memory, "allocations", (int64_t)state->memory.allocs);
    json_add_integer(memory, "frees", (int64_t)state->memory.frees);

    cJSON *freed = cJSON_AddArrayToObject(memory, "recently_freed");

    for (uint64_t age = 1; age <= FREED_RANGES && age <= state->freed_count; age++) {
        const struct range *range = &state->freed[(state->freed_count - age) % FREED_RANGES];
        cJSON *item = json_append_object(freed);

        json_add_address(item, range->flags & CALL_HANDLE ? "handle" : "address", range->address);
        json_add_integer(item, "bytes", (int64_t)range->size);
        add_milliseconds(item, "offset_ms", incident->time, range->time_ns);
    }
}

static void add_history(cJSON *root, const struct incident *incident)
{
    const struct history *history = incident->history;
    cJSON *timeline = cJSON_AddArrayToObject(root, "timeline");
    cJSON *unwatched = history->gap_count ? cJSON_AddArrayToObject(root, "unwatched") : NULL;

    for (const struct note *note = history->notes; note < history->notes + history->note_count; note++) {
        cJSON *item = json_append_object(timeline);

        add_milliseconds(item, "offset_ms", incident->time, note->time);
        json_add_integer(item, "pid", incident->who.pid);
        json_add_text(item, "text", note->text);
        if (note->is_consequence)
            cJSON_AddTrueToObject(item, "consequence");
    }
    for (const struct gap *gap = history->gaps; gap < history->gaps + history->gap_count; gap++) {
        cJSON *item = json_append_object(unwatched);

        json_add_text(item, "library", gap->library);
        add_milliseconds(item, "offset_ms", incident->time, gap->from);
        add_milliseconds(item, "duration_ms", gap->from, gap->to ? gap->to : incident->time);
        json_add_text(item, "reason", gap->reason);
    }
}

static void add_debugger(cJSON *root, const struct debugger_report *report)
{
    cJSON *debugger = cJSON_AddObjectToObject(root, "debugger");

    json_add_text(debugger, "status", debugger_names[report->status]);
    json_add_text(debugger, "reason", report->reason.text);
    json_add_text(debugger, "path", report->path);
    json_add_text(debugger, "version", report->version.text);
    if (report->from_image)
        cJSON_AddTrueToObject(debugger, "from_image");
    add_threads(debugger, &report->threads);
    if (report->device_state)
        cJSON_AddItemReferenceToObject(debugger, "device_state", report->device_state);
}

static void add_costs(cJSON *root, const struct incident *incident)
{
    uint64_t total = 0;

    json_add_integer(root, "paused_ms", (int64_t)((incident->paused + MILLISECOND - 1) / MILLISECOND));
    for (size_t cause = 0; cause < LOSS_KINDS; cause++)
        total += incident->losses[cause];
    json_add_integer(root, "lost_events", (int64_t)total);

    cJSON *losses = total ? cJSON_AddObjectToObject(root, "losses") : NULL;

    for (size_t cause = 0; cause < LOSS_KINDS; cause++)
        if (incident->losses[cause])
            json_add_integer(losses, loss_names[cause], (int64_t)incident->losses[cause]);
}

static void add_verdict(cJSON *root, const struct incident *incident, const struct verdict *verdict)
{
    char fingerprint[17];

    snprintf(fingerprint, sizeof(fingerprint), "%016" PRIx64, verdict->fingerprint);
    json_add_text(root, "fingerprint", fingerprint);
    json_add_text(root, "kind", incident_kind_name(incident->kind));
    json_add_text(root, "summary", verdict->summary);
    json_add_text(root, "blame", blame_names[verdict->blame]);
    json_add_text(root, "blame_reason", verdict->grounds);
    json_add_text(root, "advice", verdict->advice);
    if (verdict->unknown || *incident->stack_flaw.text) {
        cJSON *unknown = cJSON_AddArrayToObject(root, "unknown");
        struct error flaw;

        json_add_text(unknown, NULL, verdict->unknown);
        error_format(&flaw, "Part of the stack: %s.", incident->stack_flaw.text);
        json_add_text(unknown, NULL, *incident->stack_flaw.text ? flaw.text : NULL);
    }
    json_add_text(root, "next", verdict->next);
}

char *document_write(const struct incident *incident, const struct verdict *verdict)
{
    AUTO_JSON cJSON *root = cJSON_CreateObject();
    struct utsname system;

    json_add_integer(root, "schema", INCIDENT_SCHEMA);
    json_add_text(root, "id", incident->id);
    add_time(root, "time", incident->wall_time);
    json_add_text(root, "node", uname(&system) ? NULL : system.nodename);
    add_verdict(root, incident, verdict);
    add_process(root, incident);
    if (verdict->vendor)
        add_error(root, &incident->cause, verdict);
    if (incident->kind == FINDING_CRASH)
        add_signal(root, &incident->cause);
    if (incident->kind == FINDING_CHURN) {
        cJSON *churn = cJSON_AddObjectToObject(root, "churn");

        cJSON_AddNumberToObject(churn, "calls_per_second", incident->churn.calls_per_second);
        cJSON_AddNumberToObject(churn, "time_share", incident->churn.time_share);
    }
    if (verdict->site)
        fill_frame(cJSON_AddObjectToObject(root, "site"), verdict->site);
    if (incident->stacks.count)
        add_stack(root, incident->stacks.items);
    add_threads(root, &incident->stacks);
    add_activity(root, incident);
    add_history(root, incident);
    if (incident->debugger.status != DEBUGGER_NOT_APPLICABLE)
        add_debugger(root, &incident->debugger);
    add_costs(root, incident);
    return cJSON_PrintUnformatted(root);
}
