#include "report/memory_text.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/colour.h"
#include "base/text.h"
#include "report/stack_text.h"
#include "report/steps_report.h"

#define SHORT_LIST 3

struct size {
    char text[24];
};

static struct size size_of(const cJSON *object, const char *name)
{
    struct size size;

    text_from_bytes(size.text, sizeof(size.text), json_count(object, name, 1));
    return size;
}

static void print_rate(FILE *out, const cJSON *process, const char *name)
{
    if (json_member(process, name))
        fprintf(out, " %9.0f", json_number(process, name));
    else
        fprintf(out, " %9s", "-");
}

static const char *list_devices(char *out, size_t size, const cJSON *process)
{
    const cJSON *device;
    size_t used = 0;

    text_copy(out, size, "-");
    cJSON_ArrayForEach (device, json_member(process, "devices")) {
        const char *name = json_text(device, "node_device");
        if (used < size)
            used += snprintf(out + used, size - used, "%s%s", used ? "," : "",
                             *name ? name + (*name == '#') : "?");
    }
    return out;
}

static bool print_shed(FILE *out, const cJSON *calls)
{
    const cJSON *call;

    cJSON_ArrayForEach (call, calls)
        fprintf(out, "%s%s%s", call == calls->child ? "         over the budget, so only sampled: " : "",
                cJSON_GetStringValue(call) ?: "", call->next ? ", " : "\n");
    return cJSON_GetArraySize(calls);
}

void memory_text_top(FILE *out, const cJSON *processes, int most_rows)
{
    const cJSON *process;
    bool has_partial = false;
    char devices[32];

    colour_print(out, COLOUR_BOLD, "%8s %-16s %-12s %11s %10s %9s %9s %8s  %s", "PID", "COMMAND", "DEVICE",
                 "MEMORY ", "PINNED", "CALLS/S", "ERRORS/S", "PAYS", "POD");
    fputc('\n', out);
    cJSON_ArrayForEach (process, processes) {
        if (most_rows-- <= 0)
            break;
        has_partial |= json_member(process, "partial") != NULL;
        const char *name = json_text_or(process, "name", "comm");
        fprintf(out, "%8.0f %-16.*s %-12s %10s%c %10s", json_number(process, "pid"),
                (int)text_prefix(name, 16), name, list_devices(devices, sizeof(devices), process),
                size_of(process, "live_bytes").text, json_member(process, "partial") ? '+' : ' ',
                size_of(process, "pinned_bytes").text);
        print_rate(out, process, "calls_per_second");
        print_rate(out, process, "errors_per_second");
        fprintf(out, " %7.3f%%  %s\n", 100 * json_number(process, "overhead"),
                json_member(process, "pod") ? json_text(process, "pod") : "-");
        most_rows -= print_shed(out, json_member(process, "shed"));
    }
    if (has_partial)
        fputs("+ The ledger is partial; `faultline mem` says why.\n", out);
    if (!cJSON_GetArraySize(processes))
        fputs("No process in the agent's scope has a driver loaded.\n", out);
}

static void print_process(FILE *out, const cJSON *process)
{
    if (json_member(process, "pid"))
        fprintf(out, "%s%spid %.0f", json_text_or(process, "name", "comm"),
                json_member(process, "comm") ? ", " : "", json_number(process, "pid"));
    else
        fprintf(out, "host pid %.0f, unwatched", json_number(process, "host_pid"));
    if (json_member(process, "rank"))
        fprintf(out, ", rank %.0f", json_number(process, "rank"));
    if (json_member(process, "pod"))
        fprintf(out, ", pod %s", json_text(process, "pod"));
    fputs(json_member(process, "self")        ? " (this one)"
          : json_member(process, "orphan")    ? " (orphan)"
          : json_member(process, "neighbour") ? " (neighbour)"
                                              : "",
          out);
}

static void print_origin(FILE *out, const cJSON *item)
{
    fputs(" from ", out);
    if (json_member(item, "site"))
        stack_text_frame(out, json_member(item, "site"));
    else
        fputs("a stack that was lost", out);
    fputc('\n', out);
}

static void print_sites(FILE *out, const char *label, const cJSON *holder, int most, bool with_stacks)
{
    const cJSON *site;

    cJSON_ArrayForEach (site, json_member(holder, "sites")) {
        if (most-- <= 0)
            return;
        fprintf(out, "%-8s %10s in %.0f %sblock%s", label, size_of(site, "bytes").text,
                json_number(site, "blocks"), json_member(site, "pinned") ? "pinned " : "",
                json_number(site, "blocks") == 1 ? "" : "s");
        if (json_member(site, "device") && cJSON_GetArraySize(json_member(holder, "devices")) > 1)
            fprintf(out, " on its device %.0f", json_number(site, "device"));
        print_origin(out, site);
        if (with_stacks)
            stack_text_frames(out, "", json_member(site, "python_stack") ?: json_member(site, "stack"),
                              INT_MAX);
        label = "";
    }
}

static void print_holders(FILE *out, const char *label, const cJSON *holders, int most)
{
    const cJSON *holder;
    int shown = 0;

    cJSON_ArrayForEach (holder, holders) {
        if (shown++ == most) {
            fprintf(out, "         (%d more with --threads)\n", cJSON_GetArraySize(holders) - most);
            return;
        }
        fprintf(out, "%-8s %10s ", label,
                size_of(holder, json_member(holder, "bytes") ? "bytes" : "nvml_bytes").text);
        print_process(out, holder);
        if (json_member(holder, "nvml_bytes") && json_member(holder, "pid"))
            fprintf(out, "; %s by NVML", size_of(holder, "nvml_bytes").text);
        fputc('\n', out);
        label = "";
    }
}

static void print_device(FILE *out, const cJSON *device)
{
    const char *name = json_text(device, "node_device");

    fprintf(out, "DEVICE   %s: %s in the ledger", *name ? name + (*name == '#') : "unknown",
            size_of(device, "ledger_bytes").text);
    if (json_member(device, "nvml_bytes"))
        fprintf(out, ", %s by NVML", size_of(device, "nvml_bytes").text);
    if (json_member(device, "capacity_bytes"))
        fprintf(out, ", of %s", size_of(device, "capacity_bytes").text);
    fputc('\n', out);
    print_holders(out, "", json_member(device, "holders"), INT_MAX);
}

static void print_partial(FILE *out, const cJSON *holder)
{
    if (json_member(holder, "partial"))
        fprintf(out, "PARTIAL  The ledger may lack blocks: %s.\n", json_text(holder, "partial"));
    else if (json_member(holder, "unmatched_frees"))
        fprintf(out, "PARTIAL  It freed %.0f blocks that the agent had not seen allocated.\n",
                json_number(holder, "unmatched_frees"));
}

void memory_text_holders(FILE *out, const cJSON *view, bool whole_stacks)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, json_member(view, "devices"))
        print_device(out, item);
    if (!cJSON_GetArraySize(json_member(view, "devices")))
        fputs("No process in the agent's scope holds device memory.\n", out);
    else if (json_member(view, "nvml_error"))
        fprintf(out, "NVML     Not reconciled: %s.\n", json_text(view, "nvml_error"));
    cJSON_ArrayForEach (item, json_member(view, "processes")) {
        if (!cJSON_GetArraySize(json_member(item, "sites")) && !json_member(item, "partial"))
            continue;
        fputs("\nPROCESS  ", out);
        print_process(out, item);
        fprintf(out, ": %s, at most %s\n", size_of(item, "live_bytes").text,
                size_of(item, "peak_bytes").text);
        print_partial(out, item);
        print_sites(out, "", item, INT_MAX, whole_stacks);
        if (json_member(item, "sites_omitted"))
            fprintf(out, "         (%.0f smaller sites; see `faultline mem %.0f`)\n",
                    json_number(item, "sites_omitted"), json_number(item, "pid"));
    }
}

void memory_text_recording(FILE *out, const cJSON *summary)
{
    const cJSON *process;

    fprintf(out, "RECORDED %.0f events to %s; %.0f events lost", json_number(summary, "events"),
            json_text(summary, "file"), json_number(summary, "lost_events"));
    if (json_number(summary, "lost_stacks") > 0)
        fprintf(out, ", and %.0f stacks", json_number(summary, "lost_stacks"));
    fputc('\n', out);
    cJSON_ArrayForEach (process, json_member(summary, "processes"))
        if (json_member(process, "partial"))
            fprintf(out, "PARTIAL  Blocks of pid %.0f may be missing: %s.\n", json_number(process, "pid"),
                    json_text(process, "partial"));
    if (json_number(summary, "events") == 0)
        fputs("NOTE     Nothing allocated through CUDA, AscendCL or PyTorch's allocator while it was "
              "watched.\n",
              out);
    else if (json_member(summary, "steps"))
        steps_report_print(out, summary);
    else
        fputs("STEPS    Not judged, because the timeline is not whole.\n", out);
}

static void print_blocks(FILE *out, const char *label, const cJSON *blocks, int most)
{
    const cJSON *block;
    char age[24];

    cJSON_ArrayForEach (block, blocks) {
        if (most-- <= 0)
            return;
        fprintf(out, "%-8s %10s, %s old,", label, size_of(block, "bytes").text,
                text_from_duration(age, sizeof(age), json_count(block, "age_ms", MILLISECOND)));
        print_origin(out, block);
        label = "";
    }
}

static void print_pool(FILE *out, const cJSON *pool)
{
    if (pool)
        fprintf(out, "POOL     Tensors had %s of the %s that their allocator had reserved.\n",
                size_of(pool, "allocated_bytes").text, size_of(pool, "reserved_bytes").text);
}

void memory_text_incident(FILE *out, const cJSON *incident, bool is_whole)
{
    const cJSON *oom = json_member(incident, "device_oom");
    const cJSON *tensors = json_member(incident, "tensors");
    int most = is_whole ? INT_MAX : SHORT_LIST;

    print_holders(out, "HOLDERS", json_member(oom, "holders"), is_whole ? INT_MAX : 2 * SHORT_LIST);
    print_partial(out, oom);
    print_pool(out, tensors ?: json_member(oom, "allocator"));
    print_sites(out, oom ? "SITES" : "GROWING", incident, most, false);
    print_blocks(out, "LARGEST", json_member(oom, "largest"), is_whole ? INT_MAX : 2);
    print_blocks(out, "NEWEST", json_member(oom, "newest"), is_whole ? INT_MAX : 2);
    if (tensors && is_whole)
        steps_report_print(out, tensors);
}
