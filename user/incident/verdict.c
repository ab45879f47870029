#include "incident/verdict.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

#define FINGERPRINT_FRAMES 4
#define NULL_PAGE 4096

static const struct {
    const char *grounds;
    const char *advice;
} by_blame[] = {
    [BLAME_UNKNOWN] = {"the error code does not tell the program from the machine",
                       "Restart the job. If it fails again only on this node, drain the node."},
    [BLAME_SOFTWARE] = {"going by the error code alone; suspect the device if other jobs fail on it too",
                        "Restart or roll back. Do not drain the node."},
    [BLAME_HARDWARE] = {"the driver reports this code only for a hardware error",
                        "Drain the node and have the device checked. Restart the job elsewhere."},
    [BLAME_NEIGHBOUR] = {"going by the error code alone", "See which other processes use the device."},
    [BLAME_EXTERNAL] = {"going by the error code alone", "Check the node's driver services."},
};

/* si_code 0 stands for any. */
static const struct {
    int signal;
    int code;
    enum blame blame;
    const char *deed;
} crashes[] = {
    {SIGSEGV, SEGV_MAPERR, BLAME_SOFTWARE, "accessed unmapped memory"},
    {SIGSEGV, SEGV_ACCERR, BLAME_SOFTWARE, "accessed protected memory"},
    {SIGSEGV, 0, BLAME_SOFTWARE, "made an invalid memory access"},
    {SIGBUS, BUS_MCEERR_AR, BLAME_HARDWARE, "read host memory that has an uncorrectable error"},
    {SIGBUS, BUS_ADRERR, BLAME_UNKNOWN, "accessed a mapped file that is truncated or on a full file system"},
    {SIGBUS, 0, BLAME_UNKNOWN, "got a bus error"},
    {SIGFPE, FPE_INTDIV, BLAME_SOFTWARE, "divided by zero"},
    {SIGFPE, 0, BLAME_SOFTWARE, "got an arithmetic exception"},
    {SIGILL, 0, BLAME_SOFTWARE, "ran an illegal instruction"},
    {SIGTRAP, 0, BLAME_SOFTWARE, "hit a trap"},
    {SIGSYS, 0, BLAME_SOFTWARE, "made a forbidden system call"},
    {SIGABRT, 0, BLAME_SOFTWARE, "aborted"},
};

static bool is_plumbing(const struct frame *frame)
{
    static const char *const modules[] = {"libc.so",  "libc-", "libpthread", "libstdc++",
                                          "libgcc_s", "ld-",   "["};

    for (size_t i = 0; i < COUNT(modules); i++)
        if (text_starts(frame->module, modules[i]))
            return true;
    return !*frame->module || vendor_is_library(frame->module) || vendor_is_runtime_function(frame->function);
}

static void find_site(const struct incident *incident, struct verdict *verdict)
{
    const struct stack *stack = incident->stacks.count ? incident->stacks.items : NULL;
    uint64_t hash = text_hash(HASH_START, incident_kind_name(incident->kind));
    size_t first = 0;
    char text[256];

    snprintf(text, sizeof(text), "%d",
             incident->kind == FINDING_CRASH ? (int)incident->cause.signal : incident->cause.code);
    hash = text_hash(hash, text);
    for (; stack && first < stack->count && is_plumbing(&stack->frames[first]); first++)
        continue;
    if (stack && first == stack->count)
        first = 0;
    verdict->site = stack && stack->count ? &stack->frames[first] : NULL;

    /* Names, where there are any, survive a rebuild; offsets at least survive a restart. */
    for (size_t i = first, used = 0; stack && i < stack->count && used < FINGERPRINT_FRAMES; i++) {
        const struct frame *frame = &stack->frames[i];

        if (i > first && is_plumbing(frame))
            continue;
        snprintf(text, sizeof(text), "%s+%llx", frame->module, (unsigned long long)frame->offset);
        hash = text_hash(hash, *frame->function ? frame->function : text);
        used++;
    }
    verdict->fingerprint = verdict->site ? hash : text_hash(hash, incident->who.comm);
}

static void blame_by_code(const struct incident *incident, struct verdict *verdict)
{
    verdict->vendor = vendor_of_api(incident->cause.api);
    verdict->code = vendor_code(verdict->vendor, incident->cause.code);
    verdict->blame = verdict->code ? verdict->code->blame : BLAME_UNKNOWN;
    verdict->grounds = by_blame[verdict->blame].grounds;
    verdict->advice =
        verdict->code && verdict->code->advice ? verdict->code->advice : by_blame[verdict->blame].advice;
}

static void judge_driver_error(const struct incident *incident, const char *subject, struct verdict *verdict)
{
    const struct occurrence *cause = &incident->cause;

    blame_by_code(incident, verdict);

    const struct vendor *vendor = verdict->vendor;
    const char *meaning =
        verdict->code ? verdict->code->meaning : "the driver gave a code that is not in the tables";

    if (cause->kind == EVENT_INIT_FAILED) {
        snprintf(verdict->summary, sizeof(verdict->summary),
                 "%s could not start on the %s: %s (%s %d from %s).", subject, vendor->device, meaning,
                 vendor->name, cause->code, vendor_api(cause->api)->name);
        return;
    }
    snprintf(verdict->summary, sizeof(verdict->summary), "%s lost its %s context: %s (%s %d%s).", subject,
             vendor->device, meaning, vendor->name, cause->code,
             cause->kind == EVENT_ERROR_NAMED ? ", inferred: it looked that code up and then failed" : "");
    if (verdict->blame != BLAME_HARDWARE && !json_member(incident->debugger.device_state, "kernels")) {
        verdict->unknown =
            "Which kernel: device errors surface in a later call, so the stack shows who waited.";
        verdict->next = vendor->locate_kernel;
    }
}

static void judge_crash(const struct incident *incident, const char *subject, struct verdict *verdict)
{
    const struct occurrence *cause = &incident->cause;
    bool was_sent = cause->code <= 0;
    char place[48] = "";
    char name[24];
    size_t row = 0;

    signal_name(name, sizeof(name), (int)cause->signal);
    if (was_sent && cause->peer && cause->peer != cause->who.pid) {
        snprintf(verdict->summary, sizeof(verdict->summary), "%s was ended by %s from %.16s (pid %u).",
                 subject, name, cause->peer_comm, cause->peer);
        verdict->blame = BLAME_EXTERNAL;
        verdict->grounds = "another process sent the signal";
        verdict->advice = "Find out why that process sent it. The stack shows only where the job was then.";
        return;
    }
    while (row + 1 < COUNT(crashes) && (crashes[row].signal != (int)cause->signal ||
                                        (crashes[row].code && crashes[row].code != cause->code)))
        row++;

    bool is_null = cause->signal == SIGSEGV && cause->code == SEGV_MAPERR && cause->address < NULL_PAGE;

    if (!was_sent && cause->code != SI_KERNEL)
        snprintf(place, sizeof(place), " at 0x%llx", cause->address);
    snprintf(verdict->summary, sizeof(verdict->summary), "%s %s on the host (%s%s).", subject,
             is_null                                ? "used a null pointer"
             : was_sent && cause->signal != SIGABRT ? "raised a fatal signal"
                                                    : crashes[row].deed,
             name, place);
    verdict->blame = crashes[row].blame;
    verdict->grounds = "going by the signal; no device error came before it";
    verdict->advice = by_blame[verdict->blame].advice;
}

static void judge_churn(const struct incident *incident, const char *subject, struct verdict *verdict)
{
    snprintf(
        verdict->summary, sizeof(verdict->summary),
        "%s makes %.0f allocations and frees a second while its memory stays level, and spends %.1f%% of the "
        "time in them.",
        subject, incident->churn.calls_per_second, 100 * incident->churn.time_share);
    verdict->blame = BLAME_SOFTWARE;
    verdict->grounds = "it gives memory back to the driver only to ask for it again";
    verdict->advice =
        "Nothing has failed. Reuse the buffers, or use a caching allocator and do not empty it in the loop.";
}

void verdict_reach(const struct incident *incident, struct verdict *verdict)
{
    char subject[32];

    *verdict = (struct verdict){0};
    if (*incident->identity.rank)
        snprintf(subject, sizeof(subject), "Rank %s", incident->identity.rank);
    else
        snprintf(subject, sizeof(subject), "%.16s", incident->who.comm);
    if (incident->kind == FINDING_CRASH)
        judge_crash(incident, subject, verdict);
    else if (incident->kind == FINDING_CHURN)
        judge_churn(incident, subject, verdict);
    else
        judge_driver_error(incident, subject, verdict);
    find_site(incident, verdict);
}
