#include "store/member_json.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "incident/between_ranks.h"
#include "incident/files_evidence.h"
#include "incident/json_stack.h"

static const char *const debugger_names[] = {
    [DEBUGGER_CAPTURED] = "captured",
    [DEBUGGER_SKIPPED] = "skipped",
    [DEBUGGER_FAILED] = "failed",
    [DEBUGGER_TIMEOUT] = "timeout",
};

static const char *const method_names[] = {
    [METHOD_NONE] = "none",
    [METHOD_ERROR_LOOKUPS] = "error_lookups",
    [METHOD_RETURN_PROBES] = "return_probes",
    [METHOD_FAILURE_LOG] = "failure_log",
};

void member_json_add_process(cJSON *process, const struct member *member)
{
    const struct identity *identity = &member->identity;
    bool was_watched = !EVIDENCE(member, files);

    if (was_watched || member->ids.pid)
        json_add_integer(process, "pid", member->ids.pid);
    if (was_watched)
        json_add_integer(process, "ns_pid", member->ids.ns_pid);
    json_add_text(process, "comm", member->ids.comm);
    json_add_text(process, "name", identity_name(identity, &member->ids));
    if (was_watched)
        json_add_integer(process, "uid", member->ids.uid);
    json_add_text(process, "executable", identity->executable);
    json_add_text(process, "container", identity->container);
    json_add_text(process, "container_name", identity->container_name);
    json_add_text(process, "image", identity->image);
    json_add_text(process, "namespace", identity->namespace);
    json_add_text(process, "pod", identity->pod);
    json_add_text(process, "pod_uid", identity->pod_uid);
    json_add_text(process, "workload", identity->owner);
    if (member->ids.born_ns)
        json_add_milliseconds(process, "age_ms", member->ids.born_ns, member->time);
    json_add_text(process, "job", identity->job);
    json_add_text(process, "slurm_job", identity->slurm.number);
    json_add_text(process, "slurm_step", identity->slurm.step);
    json_add_text(process, "slurm_sluid", identity->slurm.sluid);
    if (*identity->rank)
        json_add_integer(process, "rank", identity_rank_number(identity));
    if (member->state.device)
        json_add_integer(process, "device", member->state.device - 1);
    json_add_text(process, "node_device", member->device);
    if (member->has_ended && WIFSIGNALED(member->wait_status))
        json_add_integer(process, "exit_signal", WTERMSIG(member->wait_status));
    else if (member->has_ended)
        json_add_integer(process, "exit_code", WEXITSTATUS(member->wait_status));
}

static void add_error(cJSON *root, const struct member *member)
{
    const struct code *code;
    const struct vendor *vendor = member_driver_error(member, &code);

    if (!vendor)
        return;
    cJSON *error = cJSON_AddObjectToObject(root, "error");
    json_add_text(error, "vendor", vendor->name);
    if (!EVIDENCE(member, files))
        json_add_text(error, "api",
                      *member->call.name ? member->call.name : vendor_api(member->cause.api)->name);
    json_add_integer(error, "code", member->cause.code);
    json_add_text(error, "name", code ? code->name : NULL);
    if (vendor_is_lookup(member->cause.api) || EVIDENCE(member, files))
        cJSON_AddTrueToObject(error, "inferred");

    cJSON *lines = member->call.line_count ? cJSON_AddArrayToObject(error, "driver_log") : NULL;
    for (size_t i = 0; i < member->call.line_count; i++)
        json_add_text(lines, NULL, member->call.lines[i]);
}

static void add_failure_detection(cJSON *root, const struct failure_detection *detection)
{
    cJSON *object =
        detection->method == METHOD_UNKNOWN ? NULL : cJSON_AddObjectToObject(root, "failed_calls");

    json_add_text(object, "method", method_names[detection->method]);
    json_add_text(object, "why_no_log", detection->why_no_log);
}

static void add_mapping(cJSON *signal, const struct mapped_file *file)
{
    cJSON *mapping = cJSON_AddObjectToObject(signal, "mapping");
    char text[PATH_PARTS * sizeof(*file->names)];

    json_add_text(mapping, "path", mapped_file_path(text, sizeof(text), file, 0));
    json_add_integer(mapping, "offset", (int64_t)file->offset);
    json_add_integer(mapping, "file_bytes", (int64_t)file->size);
    json_add_text(mapping, "mount", mapped_file_path(text, sizeof(text), file, file->parts_in_mount));
    json_add_text(mapping, "file_system", file->file_system);
    if (file->capacity_pages)
        json_add_integer(mapping, "capacity_bytes", (int64_t)file->capacity_pages * getpagesize());
}

static void add_signal(cJSON *root, const struct member *member)
{
    const struct event_header *cause = &member->cause;
    int number = cause->signal ? (int)cause->signal : member->kind == FINDING_HOST_OOM ? SIGKILL : 0;
    cJSON *signal = number ? cJSON_AddObjectToObject(root, "signal") : NULL;
    char name[24];

    if (!signal)
        return;
    json_add_integer(signal, "number", number);
    json_add_text(signal, "name", signal_name(name, sizeof(name), number));
    if (event_is_crash_signal(cause->kind) && (cause->code || !EVIDENCE(member, files)))
        json_add_integer(signal, "code", cause->code);
    if (event_is_crash_signal(cause->kind) && cause->code > 0 && cause->code != SI_KERNEL)
        json_add_address(signal, "address", cause->address);
    if (cause->peer && !(cause->flags & FROM_KERNEL)) {
        json_add_integer(signal, "sender_pid", cause->peer);
        json_add_text(signal, "sender", cause->peer_comm);
    }
    if (member->file.parts)
        add_mapping(signal, &member->file);
}

static void add_limit_or_tracer(cJSON *root, const struct member *member)
{
    const struct event_header *cause = &member->cause;

    if (member->kind == FINDING_HOST_OOM && !EVIDENCE(member, files)) {
        cJSON *oom = cJSON_AddObjectToObject(root, "oom");
        json_add_text(oom, "scope", cause->address ? "cgroup" : "node");
        if (cause->address)
            json_add_integer(oom, "limit_bytes", (int64_t)cause->address * getpagesize());
    } else if (cause->kind == EVENT_TRACED) {
        cJSON *tracer = cJSON_AddObjectToObject(root, "tracer");
        json_add_integer(tracer, "pid", cause->peer);
        json_add_text(tracer, "comm", cause->peer_comm);
    }
}

static void add_stderr(cJSON *root, const char *tail)
{
    cJSON *lines = *tail ? cJSON_AddArrayToObject(root, "stderr") : NULL;
    char line[STDERR_TAIL + 1];

    for (size_t length; *tail; tail += length + (tail[length] != '\0')) {
        length = strcspn(tail, "\r\n");
        text_copy(line, length + 1, tail);
        json_add_text(lines, NULL, line);
    }
}

static void add_lines(cJSON *root, const char *name, const struct last_words *words)
{
    cJSON *lines = words->count ? cJSON_AddArrayToObject(root, name) : NULL;

    for (size_t i = 0; i < words->count; i++)
        json_add_text(lines, NULL, words->lines[i]);
}

static void add_last_words(cJSON *root, const struct member *member)
{
    const struct last_words *words = member_words(member);
    size_t length = strcspn(words->exception, ":");
    char type[sizeof(words->exception)];

    add_lines(root, "stderr_quote", &member->stderr_words);
    add_lines(root, "stdout_quote", &member->stdout_words);
    /* A process that still runs has got over the exceptions that it has printed. */
    if (!*words->exception || !(member->has_ended || EVIDENCE(member, files)) || !member->wait_status)
        return;

    cJSON *exception = cJSON_AddObjectToObject(root, "exception");
    text_copy(type, length + 1, words->exception);
    json_add_text(exception, "type", type);
    json_add_text(exception, "message", words->exception + length + strspn(words->exception + length, ": "));
    json_add_text(exception, "function", words->function);
    json_add_text(exception, "file", words->file);
    if (words->line)
        json_add_integer(exception, "line", words->line);
}

static void add_activity(cJSON *root, const struct member *member, uint64_t zero)
{
    const struct process_state *state = &member->state;
    cJSON *calls = NULL;

    for (unsigned api = 0; api < MAX_APIS; api++) {
        if (!state->calls[api] || !vendor_api(api))
            continue;
        calls = calls ? calls : cJSON_AddObjectToObject(root, "calls");
        json_add_integer(calls, vendor_api(api)->name, (int64_t)state->calls[api]);
    }
    if (member->has_estimated_calls)
        cJSON_AddTrueToObject(root, "calls_are_estimates");
    if (!state->memory.allocs)
        return;

    cJSON *memory = cJSON_AddObjectToObject(root, "memory");

    json_add_integer(memory, "live_bytes", state->memory.live_bytes);
    json_add_integer(memory, "peak_bytes", state->memory.peak_bytes);
    json_add_integer(memory, "allocations", (int64_t)state->memory.allocs);
    json_add_integer(memory, "frees", (int64_t)state->memory.frees);

    cJSON *freed = cJSON_AddArrayToObject(memory, "recently_freed");

    for (uint64_t age = 1; age <= FREED_RANGES && age <= state->freed_count; age++) {
        const struct range *range = &state->freed[(state->freed_count - age) % FREED_RANGES].range;
        cJSON *item = json_append_object(freed);

        json_add_address(item, range->flags & CALL_HANDLE ? "handle" : "address", range->address);
        json_add_integer(item, "bytes", (int64_t)range->size);
        json_add_milliseconds(item, "offset_ms", zero, range->time_ns);
    }
}

static void add_gaps(cJSON *root, const struct member *member, uint64_t zero)
{
    const struct history *history = &member->history;
    cJSON *unwatched = history->gap_count ? cJSON_AddArrayToObject(root, "unwatched") : NULL;

    for (const struct gap *gap = history->gaps; gap < history->gaps + history->gap_count; gap++) {
        cJSON *item = json_append_object(unwatched);
        json_add_text(item, "library", gap->library);
        json_add_milliseconds(item, "offset_ms", zero, gap->from);
        json_add_milliseconds(item, "duration_ms", gap->from, gap->to ? gap->to : member->time);
        json_add_text(item, "reason", gap->reason);
    }
}

void member_json_add_debugger(cJSON *root, const struct debugger_report *report)
{
    cJSON *debugger = cJSON_AddObjectToObject(root, "debugger");

    json_add_text(debugger, "status", debugger_names[report->status]);
    json_add_text(debugger, "reason", report->reason.text);
    json_add_text(debugger, "path", report->path);
    json_add_text(debugger, "version", report->version.text);
    json_add_text(debugger, "core", report->core);
    if (report->from_image)
        cJSON_AddTrueToObject(debugger, "from_image");
    json_add_threads(debugger, &report->threads);
    if (report->device_state)
        cJSON_AddItemReferenceToObject(debugger, "device_state", report->device_state);
}

void member_json_add(cJSON *root, const struct member *member, uint64_t zero, bool with_threads)
{
    struct debugger_report debugger = member->debugger;

    add_error(root, member);
    add_failure_detection(root, &member->failure_detection);
    if (member->recovered_at)
        json_add_milliseconds(root, "recovered_after_ms", member->time, member->recovered_at);
    add_signal(root, member);
    add_limit_or_tracer(root, member);
    evidence_to_json(root, &member->evidence);
    if (member_site(member))
        json_add_frame(root, "site", member_site(member));
    if (member->stacks.count)
        json_add_stack(root, member->stacks.items);
    if (with_threads)
        json_add_threads(root, &member->stacks);
    else
        debugger.threads.count = 0;
    add_stderr(root, member->stderr_tail);
    add_last_words(root, member);
    if (member_comm_error(member)->kind)
        comm_error_to_json(cJSON_AddObjectToObject(root, "communication_error"), member_comm_error(member));
    add_activity(root, member, zero);
    add_gaps(root, member, zero);
    if (debugger.status != DEBUGGER_NOT_APPLICABLE || *debugger.core)
        member_json_add_debugger(root, &debugger);
}

void member_json_add_exit(cJSON *root, const struct member *member)
{
    const struct process_state *state = &member->state;
    cJSON *memory = cJSON_AddObjectToObject(root, "memory");

    if (state->memory.allocs)
        json_add_integer(memory, "peak_bytes", state->memory.peak_bytes);
    json_add_integer(memory, "peak_host_bytes", (int64_t)state->peak_host_pages * getpagesize());
    if (state->memory.failed_allocs)
        json_add_integer(memory, "failed_allocations", (int64_t)state->memory.failed_allocs);
    add_error(root, member);
    add_signal(root, member);
    add_last_words(root, member);
}
