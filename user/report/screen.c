#include "report/screen.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

#define SHORT_STACK 8
#define SHORT_TIMELINE 10

static void field(FILE *out, const char *label, const char *text)
{
    if (*text)
        fprintf(out, "%-8s %s\n", label, text);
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
    return json_text(process, json_member(process, "pod") ? "pod" : "comm");
}

static void print_heading(FILE *out, const cJSON *incident, time_t now)
{
    bool is_warning = strcmp(json_text(incident, "kind"), "churn") == 0;
    struct tm parts = {0};
    char when[32];

    strptime(json_text(incident, "time"), "%Y-%m-%dT%H:%M:%S", &parts);

    long age = now - timegm(&parts);

    if (age < 12L * 3600)
        strftime(when, sizeof(when), "%T", &parts);
    else
        strftime(when, sizeof(when), "%F %T", &parts);
    fprintf(out, "%s %s at %s UTC (", name_of(json_member(incident, "process")),
            is_warning ? "was slowed" : "failed", when);
    print_age(out, age);
    fprintf(out, " ago)    incident %s\n", json_text(incident, "id"));
}

static void print_frame(FILE *out, const cJSON *frame)
{
    if (json_member(frame, "line"))
        fprintf(out, "%s:%.0f", text_basename(json_text(frame, "file")), json_number(frame, "line"));
    else if (json_member(frame, "module"))
        fprintf(out, "%s+%s", json_text(frame, "module"), json_text(frame, "offset"));
    else
        fputs(json_text(frame, "address"), out);
    if (json_member(frame, "function"))
        fprintf(out, " in %s", json_text(frame, "function"));
}

static void print_where(FILE *out, const cJSON *incident)
{
    const cJSON *process = json_member(incident, "process");

    fprintf(out, "WHERE    node %s", json_text(incident, "node"));
    if (json_member(process, "job"))
        fprintf(out, ", job %s", json_text(process, "job"));
    if (json_member(process, "container"))
        fprintf(out, ", container %.12s", json_text(process, "container"));
    if (json_member(process, "device"))
        fprintf(out, ", device %.0f", json_number(process, "device"));
    fprintf(out, ", pid %.0f", json_number(process, "pid"));
    if (json_number(process, "pid") != json_number(process, "ns_pid"))
        fprintf(out, " (%.0f in the %s)", json_number(process, "ns_pid"),
                json_member(process, "pod") ? "pod" : "container");
    if (json_member(incident, "site")) {
        fputs(", ", out);
        print_frame(out, json_member(incident, "site"));
    }
    fputc('\n', out);
}

static void print_timeline(FILE *out, const cJSON *incident)
{
    const cJSON *timeline = json_member(incident, "timeline");
    int skipped = cJSON_GetArraySize(timeline) - SHORT_TIMELINE;
    const cJSON *note;

    if (cJSON_GetArraySize(timeline))
        fputc('\n', out);
    cJSON_ArrayForEach (note, timeline) {
        double seconds = json_number(note, "offset_ms") / 1000;

        if (skipped-- > 0 && seconds < 0)
            continue;
        if (seconds == 0)
            fprintf(out, "%7.3fs", seconds);
        else
            fprintf(out, "%+7.3fs", seconds);
        fprintf(out, " %s%s\n", json_text(note, "text"),
                json_member(note, "consequence") ? " (consequence)" : "");
    }
}

static void print_stack(FILE *out, const char *label, const cJSON *stack, int most)
{
    const cJSON *frame;
    int shown = 0;

    cJSON_ArrayForEach (frame, stack) {
        fprintf(out, "%-8s ", shown ? "" : label);
        if (shown++ == most) {
            fprintf(out, "(%d more with --threads)\n", cJSON_GetArraySize(stack) - most);
            return;
        }
        print_frame(out, frame);
        fputc('\n', out);
    }
}

static void print_threads(FILE *out, const cJSON *threads, const char *source)
{
    const cJSON *thread;

    cJSON_ArrayForEach (thread, threads) {
        fprintf(out, "\nTHREAD   %.0f \"%s\"%s\n", json_number(thread, "ns_tid"), json_text(thread, "name"),
                source);
        print_stack(out, "", json_member(thread, "stack"), INT_MAX);
    }
}

static void print_debugger(FILE *out, const cJSON *debugger)
{
    int threads = cJSON_GetArraySize(json_member(debugger, "threads"));
    const cJSON *kernel;

    if (!debugger)
        return;
    fprintf(out, "DEBUGGER %s", json_text(debugger, "status"));
    if (threads)
        fprintf(out, ", %d thread%s by %s", threads, threads == 1 ? "" : "s",
                json_text(debugger, json_member(debugger, "version") ? "version" : "path"));
    fprintf(out, "%s%s\n", json_member(debugger, "reason") ? ": " : "", json_text(debugger, "reason"));
    cJSON_ArrayForEach (kernel, json_member(json_member(debugger, "device_state"), "kernels"))
        field(out, "KERNEL", json_text(kernel, "invocation"));
}

static void print_unknowns(FILE *out, const cJSON *incident)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, json_member(incident, "unknown"))
        field(out, "UNKNOWN", cJSON_IsString(item) ? item->valuestring : "");
    cJSON_ArrayForEach (item, json_member(incident, "unwatched")) {
        double duration = json_number(item, "duration_ms");

        fprintf(out, "UNKNOWN  Calls to %s for %.*f s from %+.3fs: %s.\n", json_text(item, "library"),
                duration < 10000 ? 3 : 0, duration / 1000, json_number(item, "offset_ms") / 1000,
                json_text(item, "reason"));
    }
}

void screen_explain(FILE *out, const cJSON *incident, time_t now, bool all_threads)
{
    const cJSON *debugger = json_member(incident, "debugger");
    const char *blame = json_text(incident, "blame");

    print_heading(out, incident, now);
    field(out, "CAUSE", json_text(incident, "summary"));
    if (*blame)
        fprintf(out, "BLAME    %c%s: %s.\n", toupper(*blame), blame + 1, json_text(incident, "blame_reason"));
    field(out, "DO NOW", json_text(incident, "advice"));
    print_where(out, incident);
    print_timeline(out, incident);
    fputc('\n', out);
    if (!all_threads)
        print_stack(out, "STACK", json_member(incident, "stack"), SHORT_STACK);
    print_debugger(out, debugger);
    print_unknowns(out, incident);
    field(out, "NEXT", json_text(incident, "next"));
    fprintf(out, "paused %.0f ms, %.0f events lost\n", json_number(incident, "paused_ms"),
            json_number(incident, "lost_events"));
    if (all_threads) {
        print_threads(out, json_member(incident, "threads"), "");
        print_threads(out, json_member(debugger, "threads"), ", as the debugger saw it");
    }
}

void screen_list_heading(FILE *out)
{
    fprintf(out, "%-12s  %-19s  %-12s  %7s  %s\n", "ID", "TIME (UTC)", "KIND", "PID", "SUMMARY");
}

void screen_list_row(FILE *out, const cJSON *incident)
{
    const char *time = json_text(incident, "time");

    fprintf(out, "%-12s  %-10.10s %-8.8s  %-12s  %7.0f  %s\n", json_text(incident, "id"), time,
            strlen(time) > 11 ? time + 11 : "", json_text(incident, "kind"),
            json_number(json_member(incident, "process"), "pid"), json_text(incident, "summary"));
}
