#include "report/incident_text.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/colour.h"
#include "base/text.h"
#include "detect/finding.h"
#include "report/ascend_text.h"
#include "report/collective_text.h"
#include "report/device_text.h"
#include "report/launch_text.h"
#include "report/marks_text.h"
#include "report/memory_text.h"
#include "report/stack_text.h"

#define SHORT_STACK 8
#define SHORT_TIMELINE 8
#define SHORT_STDERR 3
#define SHORT_LINE 200

static void print_label(FILE *out, enum colour colour, const char *label)
{
    colour_print(out, colour, "%-8s", label);
    fputc(' ', out);
}

static void field(FILE *out, enum colour colour, const char *label, const char *text)
{
    if (!*text)
        return;
    print_label(out, colour, label);
    fprintf(out, "%s\n", text);
}

static void print_age(FILE *out, long seconds)
{
    if (seconds < 120)
        fprintf(out, "%ld s", seconds < 0 ? 0 : seconds);
    else if (seconds < 120L * 60)
        fprintf(out, "%ld min", seconds / 60);
    else if (seconds < 48L * 3600)
        fprintf(out, "%ld h", seconds / 3600);
    else
        fprintf(out, "%ld days", seconds / (24L * 3600));
}

static const char *name_of(const cJSON *process)
{
    return !process ? "A device"
                    : json_text_or(process, "pod", json_member(process, "name") ? "name" : "comm");
}

static bool is_exit_record(const cJSON *document)
{
    return json_member(document, "duration_ms");
}

static void print_heading(FILE *out, const cJSON *incident, time_t now)
{
    const char *verb = is_exit_record(incident) ? "ended" : json_member(incident, "hang") ? "stalled"
                       : json_member(json_member(incident, "startup"), "went_on")
                           ? "got no device"
                           : finding_properties_by_name(json_text(incident, "kind"))->verb ?: "failed";
    struct tm parts = {0};
    char when[32];

    strptime(json_text(incident, "time"), "%Y-%m-%dT%H:%M:%S", &parts);

    long age = now - timegm(&parts);

    if (age < 12L * 3600)
        strftime(when, sizeof(when), "%T", &parts);
    else
        strftime(when, sizeof(when), "%F %T", &parts);
    if (json_member(json_member(incident, "process"), "namespace"))
        fprintf(out, "%s/", json_text(json_member(incident, "process"), "namespace"));
    fprintf(out, "%s %s at %s UTC (", name_of(json_member(incident, "process")), verb, when);
    print_age(out, age);
    fprintf(out, " ago)    %s %s\n", is_exit_record(incident) ? "job" : "incident",
            json_text(incident, "id"));
}

/* Begins the line, or goes on with it. */
static FILE *where_next(FILE *out, bool *has_begun)
{
    if (*has_begun)
        fputs(", ", out);
    else
        print_label(out, COLOUR_BOLD, "WHERE");
    *has_begun = true;
    return out;
}

static void print_where(FILE *out, const cJSON *incident)
{
    const cJSON *process = json_member(incident, "process");
    const cJSON *exception = json_member(incident, "exception");
    const cJSON *site = json_member(incident, "site") ?: json_member(exception, "line") ? exception : NULL;
    bool has_begun = false;

    if (json_member(incident, "node"))
        fprintf(where_next(out, &has_begun), "node %s", json_text(incident, "node"));
    if (json_member(process, "job") || json_member(process, "slurm_job"))
        fprintf(where_next(out, &has_begun), "job %s", json_text_or(process, "job", "slurm_job"));
    if (json_member(process, "slurm_step"))
        fprintf(where_next(out, &has_begun), "step %s", json_text(process, "slurm_step"));
    if (json_member(process, "slurm_step") && json_member(process, "rank"))
        fprintf(where_next(out, &has_begun), "rank %.0f", json_number(process, "rank"));
    if (json_member(process, "container"))
        fprintf(where_next(out, &has_begun), "container %.*s",
                (int)text_prefix(json_text(process, "container"), 12), json_text(process, "container"));
    if (json_member(process, "image"))
        fprintf(where_next(out, &has_begun), "image %s", json_text(process, "image"));
    if (json_member(process, "device"))
        fprintf(where_next(out, &has_begun), "device %.0f", json_number(process, "device"));
    if (json_member(incident, "pci_address"))
        fprintf(where_next(out, &has_begun), "PCI %s", json_text(incident, "pci_address"));
    if (json_member(process, "pid"))
        fprintf(where_next(out, &has_begun), "pid %.0f", json_number(process, "pid"));
    if (!json_member(process, "ns_pid") && json_member(process, "comm"))
        fprintf(out, " (%s)", json_text_or(process, "name", "comm"));
    else if (json_member(process, "ns_pid") && json_number(process, "pid") != json_number(process, "ns_pid"))
        fprintf(out, " (%.0f in the %s)", json_number(process, "ns_pid"),
                json_member(process, "pod") ? "pod" : "container");
    if (site)
        stack_text_frame(where_next(out, &has_begun), site);
    fputs(has_begun ? "\n" : "", out);
}

static void print_address(FILE *out, const cJSON *address)
{
    const cJSON *freed = json_member(address, "freed_at");
    const cJSON *site = freed ? freed : json_member(address, "allocated_at");

    if (!address)
        return;
    fprintf(out, "ADDRESS  %s", json_text(address, "page"));
    if (json_member(address, "start"))
        fprintf(out, "; the range at %s", json_text(address, "start"));
    else
        fputs(", near no allocation that the agent saw", out);
    if (site) {
        fprintf(out, " was %s from ", freed ? "freed" : "allocated");
        stack_text_frame(out, site);
    }
    fputc('\n', out);
}

static bool says_the_same(const cJSON *a, const cJSON *b)
{
    return strcmp(json_text(a, "text"), json_text(b, "text")) == 0 && json_member(a, "pid") &&
           !json_member(a, "consequence") == !json_member(b, "consequence") && json_number(a, "offset_ms") &&
           json_number(b, "offset_ms");
}

/* How many processes a note stands for: zero if an earlier one stands for it. */
static int count_alike(const cJSON *timeline, const cJSON *note)
{
    const cJSON *other;
    int count = 1;
    bool is_later = false;

    cJSON_ArrayForEach (other, timeline) {
        is_later |= other == note;
        if (other == note || !says_the_same(note, other) ||
            json_number(note, "pid") == json_number(other, "pid"))
            continue;
        if (!is_later)
            return 0;
        count++;
    }
    return count;
}

static void print_timeline(FILE *out, const cJSON *incident, bool is_whole)
{
    const cJSON *timeline = json_member(incident, "timeline");
    int before = 0;
    int after = 0;
    const cJSON *note;
    char many[32];

    if (cJSON_GetArraySize(timeline))
        fputc('\n', out);
    cJSON_ArrayForEach (note, timeline)
        before += json_number(note, "offset_ms") < 0 && count_alike(timeline, note);
    cJSON_ArrayForEach (note, timeline) {
        double seconds = json_number(note, "offset_ms") / 1000;
        int count = is_whole ? 1 : count_alike(timeline, note);
        if (!count ||
            (!is_whole && (seconds < 0 ? before-- > SHORT_TIMELINE / 2 : after++ >= SHORT_TIMELINE)))
            continue;
        snprintf(many, sizeof(many), "%d %s", count,
                 text_starts(json_text(note, "who"), "rank") ? "ranks" : "procs");
        if (seconds == 0)
            fprintf(out, "%7.3fs", seconds);
        else
            fprintf(out, "%+7.3fs", seconds);
        fprintf(out, " %-8s %s%s\n", count > 1 ? many : json_text(note, "who"), json_text(note, "text"),
                json_member(note, "consequence") ? " (consequence)" : "");
    }
    if (after > SHORT_TIMELINE)
        fprintf(out, "         (%d more with --threads)\n", after - SHORT_TIMELINE);
}

static void print_last_lines(FILE *out, const char *label, const cJSON *lines, int most)
{
    int skipped = cJSON_GetArraySize(lines) - most;
    const cJSON *line;

    cJSON_ArrayForEach (line, lines) {
        if (skipped-- > 0 || !cJSON_IsString(line))
            continue;
        fprintf(out, "%-8s %.*s\n", label,
                (int)text_prefix(line->valuestring, most == INT_MAX ? INT_MAX : SHORT_LINE),
                line->valuestring);
        label = "";
    }
}

/* An incident of an earlier release has only the whole tail, and the record of an exit only the quote. */
static void print_output(FILE *out, const cJSON *incident, bool is_whole)
{
    const cJSON *quote = json_member(incident, "stderr_quote"), *tail = json_member(incident, "stderr");

    if (is_whole)
        print_last_lines(out, "STDERR", tail ?: quote, INT_MAX);
    else
        print_last_lines(out, "STDERR", quote ?: tail, SHORT_STDERR);
    print_last_lines(out, "STDOUT", json_member(incident, "stdout_quote"), is_whole ? INT_MAX : SHORT_STDERR);
}

static void print_process_name(FILE *out, const cJSON *process)
{
    if (json_member(process, "rank"))
        fprintf(out, "rank %.0f (pid %.0f)", json_number(process, "rank"), json_number(process, "pid"));
    else
        fprintf(out, "%s (pid %.0f)", json_text_or(process, "name", "comm"), json_number(process, "pid"));
}

static void print_all_threads(FILE *out, const cJSON *holder)
{
    stack_text_threads(out, json_member(holder, "threads"), "", INT_MAX);
    stack_text_threads(out, json_member(json_member(holder, "debugger"), "threads"),
                       ", as the debugger saw it", INT_MAX);
}

static void print_other_processes(FILE *out, const cJSON *incident)
{
    const cJSON *process = cJSON_GetArrayItem(json_member(incident, "processes"), 1);

    for (; process; process = process->next) {
        fputs("\nPROCESS  ", out);
        print_process_name(out, process);
        fprintf(out, ": %s\n", json_text(process, "summary"));
        print_output(out, process, true);
        print_all_threads(out, process);
    }
}

static void print_state(FILE *out, const cJSON *incident)
{
    const cJSON *hang = json_member(incident, "hang");
    const cJSON *history = json_member(incident, "history");
    const cJSON *line;
    int was_reset = 0;

    if (strcmp(json_text(hang, "state"), "recovered") == 0)
        fprintf(out, "STATE    Recovered after %.1f s.\n", json_number(hang, "waited_ms") / 1000);
    else if (strcmp(json_text(hang, "state"), "provisional") == 0)
        fputs("STATE    Provisional: nobody has been alerted.\n", out);
    if (json_member(incident, "recovered_after_ms"))
        fprintf(out, "STATE    It reset its context, and worked again after %.1f s.\n",
                json_number(incident, "recovered_after_ms") / 1000);
    cJSON_ArrayForEach (line, json_member(incident, "kernel_log"))
        if (json_member(line, "reset") && !was_reset++)
            fprintf(out, "STATE    GPU %s has been reset since.\n", json_text(line, "pci_address"));
    if (json_number(history, "occurrences") > 1)
        fprintf(out, "HISTORY  %.0f times on this node in a week.\n", json_number(history, "occurrences"));
    if (json_member(history, "hardware_incident"))
        fprintf(out, "HISTORY  It follows hardware incident %s on this device.\n",
                json_text(history, "hardware_incident"));
}

static void print_debugger(FILE *out, const cJSON *debugger)
{
    int threads = cJSON_GetArraySize(json_member(debugger, "threads"));
    if (!debugger)
        return;
    fprintf(out, "DEBUGGER %s", json_text(debugger, "status"));
    if (threads)
        fprintf(out, ", %d thread%s by %s", threads, threads == 1 ? "" : "s",
                json_text(debugger, json_member(debugger, "version") ? "version" : "path"));
    fprintf(out, "%s%s\n", json_member(debugger, "reason") ? ": " : "", json_text(debugger, "reason"));
    if (json_member(debugger, "core"))
        fprintf(out, "CORE     %s, in the state directory\n", json_text(debugger, "core"));
}

static void print_method(FILE *out, const cJSON *failed_calls)
{
    static const char *const methods[][2] = {
        {"failure_log", "Every failed call, through the driver's failure log"},
        {"return_probes", "The results of waits, copies and allocations"},
        {"error_lookups", "Only the errors that the program looks up"},
        {"none", "No calls"},
    };

    for (size_t i = 0; i < COUNT(methods); i++)
        if (strcmp(json_text(failed_calls, "method"), methods[i][0]) == 0)
            fprintf(out, "WATCHED  %s%s%s.\n", methods[i][1],
                    json_member(failed_calls, "why_no_log") ? "; " : "",
                    json_text(failed_calls, "why_no_log"));
}

static void print_unknowns(FILE *out, const cJSON *incident)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, json_member(incident, "unknown"))
        field(out, COLOUR_WARNING, "UNKNOWN", cJSON_IsString(item) ? item->valuestring : "");
    cJSON_ArrayForEach (item, json_member(incident, "unwatched")) {
        double duration = json_number(item, "duration_ms");

        print_label(out, COLOUR_WARNING, "UNKNOWN");
        fprintf(out, "Calls to %s for %.*f s from %+.3fs: %s.\n", json_text(item, "library"),
                duration < 10000 ? 3 : 0, duration / 1000, json_number(item, "offset_ms") / 1000,
                json_text(item, "reason"));
    }
}

static enum colour blame_colour(const cJSON *incident)
{
    const char *blame = json_text(incident, "blame");

    return strcmp(blame, "hardware") == 0  ? COLOUR_BAD
           : strcmp(blame, "unknown") == 0 ? COLOUR_WARNING
                                           : COLOUR_BOLD;
}

static void print_verdict(FILE *out, const cJSON *incident, bool is_whole)
{
    const char *blame = json_text(incident, "blame");
    const cJSON *status = json_member(json_member(incident, "process"), "exit_code");
    bool has_gone_well = is_exit_record(incident) && status && !status->valueint;

    field(out, has_gone_well ? COLOUR_BOLD : COLOUR_BAD, "CAUSE", json_text(incident, "summary"));
    device_text(out, json_member(json_member(incident, "debugger"), "device_state"), is_whole);
    if (*blame) {
        print_label(out, COLOUR_BOLD, "BLAME");
        colour_print(out, blame_colour(incident), "%c%s", toupper((unsigned char)*blame), blame + 1);
        fprintf(out, ": %s.\n", json_text(incident, "blame_reason"));
    }
    field(out, COLOUR_BOLD, "DO NOW", json_text(incident, "advice"));
}

static void print_exit(FILE *out, const cJSON *record, bool is_whole)
{
    const cJSON *memory = json_member(record, "memory");
    char text[24];

    fprintf(out, "RAN      %s, with at most ",
            text_from_duration(text, sizeof(text), json_count(record, "duration_ms", MILLISECOND)));
    if (json_member(memory, "peak_bytes"))
        fprintf(out, "%s on the device and ",
                text_from_bytes(text, sizeof(text), json_count(memory, "peak_bytes", 1)));
    fprintf(out, "%s on the host",
            text_from_bytes(text, sizeof(text), json_count(memory, "peak_host_bytes", 1)));
    if (json_member(memory, "failed_allocations"))
        fprintf(out, "; the driver refused %.0f of its allocations",
                json_number(memory, "failed_allocations"));
    fputs(".\n", out);
    print_output(out, record, is_whole);
    print_unknowns(out, record);
}

void incident_text_explain(FILE *out, const cJSON *incident, time_t now, bool all_threads)
{
    const cJSON *python = json_member(incident, "python_stack");
    bool is_crash = strcmp(json_text(incident, "kind"), "crash") == 0;

    print_heading(out, incident, now);
    print_verdict(out, incident, all_threads);
    print_where(out, incident);
    if (is_exit_record(incident))
        return print_exit(out, incident, all_threads);
    collective_text(out, json_member(incident, "collective"));
    marks_text(out, json_member(incident, "marks"), all_threads);
    print_state(out, incident);
    print_address(out, json_member(incident, "fault_address"));
    memory_text_incident(out, incident, all_threads);
    launch_text(out, json_member(incident, "launches"), all_threads);
    print_timeline(out, incident, all_threads);
    fputc('\n', out);
    if (!all_threads) {
        stack_text_frames(out, "PYTHON", python, SHORT_STACK);
        if (json_member(incident, "python_thread"))
            fprintf(out, "         (of the %s thread: the call was made on %s, which runs no Python)\n",
                    json_text(incident, "python_thread"),
                    json_text(cJSON_GetArrayItem(json_member(incident, "threads"), 0), "name"));
        stack_text_frames(out, "STACK", !python || is_crash ? json_member(incident, "stack") : NULL,
                          python ? SHORT_STACK / 2 : SHORT_STACK);
    }
    print_last_lines(out, "DRIVER", json_member(json_member(incident, "error"), "driver_log"), INT_MAX);
    print_output(out, incident, all_threads);
    collective_text_evidence(out, incident);
    print_debugger(out, json_member(incident, "debugger"));
    ascend_text(out, incident, all_threads);
    print_method(out, json_member(incident, "failed_calls"));
    incident_text_unknowns(out, incident);
    fprintf(out, "paused %.0f ms, %.0f events lost\n", json_number(incident, "paused_ms"),
            json_number(incident, "lost_events"));
    if (all_threads) {
        print_all_threads(out, incident);
        print_other_processes(out, incident);
    }
}

void incident_text_explain_summary(FILE *out, const cJSON *summary, time_t now)
{
    print_heading(out, summary, now);
    print_verdict(out, summary, false);
    print_where(out, summary);
}

void incident_text_verdict(FILE *out, const cJSON *incident, bool is_whole)
{
    print_verdict(out, incident, is_whole);
    print_where(out, incident);
}

void incident_text_unknowns(FILE *out, const cJSON *incident)
{
    print_unknowns(out, incident);
    field(out, COLOUR_BOLD, "NEXT", json_text(incident, "next"));
}

static const cJSON *find_process(const cJSON *job, double pid)
{
    const cJSON *process;

    cJSON_ArrayForEach (process, json_member(job, "processes"))
        if (json_number(process, "pid") == pid)
            return process;
    return NULL;
}

void incident_text_show_job(FILE *out, const cJSON *job, bool whole_stacks)
{
    const cJSON *first = cJSON_GetArrayItem(json_member(job, "processes"), 0);
    const cJSON *group;
    const cJSON *pid;

    if (json_member(job, "unanswered"))
        return field(out, COLOUR_WARNING, "MISSING", json_text(job, "summary"));
    print_label(out, COLOUR_BOLD, "JOB");
    fprintf(out, "%s\n", json_member(first, "job") ? json_text(first, "job") : name_of(first));
    field(out, COLOUR_BOLD, "NOW", json_text(job, "summary"));
    collective_text(out, json_member(job, "collective"));
    collective_text_evidence(out, first);
    cJSON_ArrayForEach (group, json_member(job, "groups")) {
        const cJSON *pids = json_member(group, "pids");
        const cJSON *sample = find_process(job, cJSON_GetNumberValue(cJSON_GetArrayItem(pids, 0)));
        bool is_odd = json_member(group, "odd");

        fputc('\n', out);
        print_label(out, is_odd ? COLOUR_BAD : COLOUR_BOLD, is_odd ? "ODD" : "GROUP");
        cJSON_ArrayForEach (pid, pids) {
            print_process_name(out, find_process(job, pid->valuedouble));
            fputs(pid->next ? ", " : "", out);
        }
        if (json_member(sample, "waited_ms"))
            fprintf(out, ", for %.0f s", json_number(sample, "waited_ms") / 1000);
        fputc('\n', out);
        stack_text_threads(out, json_member(sample, "threads"), "", whole_stacks ? INT_MAX : SHORT_STACK);
    }
}
