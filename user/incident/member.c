#include "incident/member.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "format/driver_log.h"
#include "incident/files_evidence.h"
#include "incident/memory_evidence.h"

/* A line that the driver logged longer before the failure belongs to an earlier call, which succeeded. */
#define LONGEST_EXPLANATION SECOND

struct member *member_copy(const struct member *member)
{
    struct member *copy = malloc(sizeof(*copy));

    if (!copy)
        return NULL;
    *copy = *member;
    copy->stacks = stacks_copy(&member->stacks);
    copy->debugger.threads = stacks_copy(&member->debugger.threads);
    copy->debugger.device_state = cJSON_Duplicate(member->debugger.device_state, true);
    copy->evidence = evidence_share(&member->evidence);
    return copy;
}

void member_free(struct member *member)
{
    if (!member)
        return;
    stacks_free(&member->stacks);
    debugger_report_clear(&member->debugger);
    evidence_clear(&member->evidence);
    free(member);
}

void member_set_cause(struct member *member, const struct process_event *cause)
{
    const struct logged_failure *logged = cause->logged && *cause->logged->call ? cause->logged : NULL;
    struct failed_call *call = &member->call;

    member->has_cause = true;
    member->cause = cause->header;
    member->ids = cause->header.ids;
    member->file = cause->file ? *cause->file : member->file;
    process_event_call(call->name, cause);
    call->line_count = 0;
    for (size_t i = 0; logged && i < LOG_LINES; i++) {
        const struct log_line *line = &logged->lines[(logged->line_count + i) % LOG_LINES];
        if (line->time_ns && cause->header.time_ns - line->time_ns < LONGEST_EXPLANATION)
            call->line_count +=
                *driver_log_text(call->lines[call->line_count], sizeof(*call->lines), line) != '\0';
    }
    if (cause->header.flags & FROM_LOG)
        member->failure_detection = (struct failure_detection){.method = METHOD_FAILURE_LOG};
}

const struct finding_properties *member_kind(const struct member *member)
{
    return finding_properties(member->kind);
}

const struct vendor *member_driver_error(const struct member *member, const struct code **code)
{
    uint32_t kind = member->cause.kind;
    bool is_drivers = member->has_cause &&
                      (event_is_driver_error(kind) ||
                       ((kind == EVENT_ALLOC_FAILED || kind == EVENT_DUMP_SWITCH) && member->cause.code));
    const struct vendor *vendor = is_drivers ? vendor_of_api(member->cause.api) : NULL;

    *code = vendor ? vendor_code(vendor, member->cause.code) : NULL;
    return vendor;
}

char *member_name(char *out, size_t size, const struct member *member)
{
    const char *name = identity_name(&member->identity, &member->ids);

    /* A loader's worker only inherits its rank. */
    if (*member->identity.rank && (!member->state.forked_from || member->state.announced))
        snprintf(out, size, "rank %s", member->identity.rank);
    else if (*member->identity.rank)
        snprintf(out, size, "%.32s of rank %s", name, member->identity.rank);
    else
        snprintf(out, size, "%s", name);
    return out;
}

const struct frame *member_site(const struct member *member)
{
    const struct churn_evidence *churn = EVIDENCE(member, churn);

    /* The line that empties a cache is the one to change, and not the one that fills it again. */
    return churn && *churn->emptied_at.function ? &churn->emptied_at : member_stack_site(member);
}

const struct frame *member_stack_site(const struct member *member)
{
    if (!member->stacks.count)
        return NULL;
    return member_kind(member)->is_warning || member->kind == FINDING_DEVICE_OOM
               ? stack_allocation_site(member->stacks.items)
               : stack_site(member->stacks.items);
}

/* A process that lives on after its failure may push the error out of the tail. */
static void read_words(const char *tail, struct last_words *words)
{
    struct last_words earlier = *words;

    last_words_read(tail, words);
    if (earlier.weight < LINE_ERROR || earlier.weight <= words->weight)
        return;
    words->weight = earlier.weight;
    words->count = earlier.count;
    TEXT_COPY(words->quote, earlier.quote);
    memcpy(words->lines, earlier.lines, sizeof(words->lines));
}

void member_set_output(struct member *member, const char *stderr_tail, const char *stdout_tail)
{
    char text[STDERR_TAIL + 1];

    TEXT_COPY(member->stderr_tail, stderr_tail);
    last_words_remove_others(member->stderr_tail, member->identity.rank);
    read_words(member->stderr_tail, &member->stderr_words);

    TEXT_COPY(text, stdout_tail);
    last_words_remove_others(text, member->identity.rank);
    last_words_read(text, &member->stdout_words);
    comm_error_read(member->stderr_tail, &member->comm_error);
    comm_error_read(text, &member->comm_error);
    /* A healthy job prints words such as "error" too, so those count only in its very last line. */
    const char *quote =
        member->stdout_words.weight == LINE_TROUBLE ? strstr(text, member->stdout_words.quote) : NULL;
    const char *rest = quote ? quote + strcspn(quote, "\r\n") : NULL;
    if (member->stdout_words.weight < LINE_ERROR && !(rest && !rest[strspn(rest, "\r\n")]))
        member->stdout_words = (struct last_words){0};
}

const struct last_words *member_words(const struct member *member)
{
    return member->stdout_words.weight > member->stderr_words.weight ? &member->stdout_words
                                                                     : &member->stderr_words;
}

bool member_has_uncaught_bug(const struct member *member)
{
    return member->is_exception_uncaught && member_words(member) == &member->stderr_words &&
           member->stderr_words.kind == WORDS_PROGRAM_ERROR;
}

bool member_has_unclear_fault(const struct member *member)
{
    const struct code *code;

    return member->kind == FINDING_DEVICE_FAULT && member_driver_error(member, &code) &&
           (!code || code->blame == BLAME_UNKNOWN);
}

bool member_gave_up_on_peer(const struct member *member)
{
    bool chose_to_end = member->kind == FINDING_EXITED || member->cause.signal == SIGABRT ||
                        (member->kind == FINDING_ENDED && !member->cause.signal);

    return (chose_to_end && member_words(member)->kind == WORDS_PEER) ||
           (member->comm_error.kind == COMM_KERNEL_TIMEOUT && member_has_unclear_fault(member));
}

const struct log_entry *member_log_cause(const struct member *member)
{
    const struct log_entry *found = NULL;

    for (const struct log_entry *entry = member->log.entries; entry < member->log.entries + member->log.count;
         entry++)
        if (xid_ends_process(entry->xid) && (!found || log_entry_severity(entry) > log_entry_severity(found)))
            found = entry;
    return member_kind(member)->is_stall ? NULL : found;
}

uint64_t member_process_key(const struct member *member)
{
    char text[48];

    snprintf(text, sizeof(text), "%u %llu", member->ids.host_pid, member->ids.born_boottime_ns);
    return text_hash(text_hash(HASH_START, text), text);
}

const struct vendor *member_vendor(const struct member *member)
{
    const struct code *code;
    const struct vendor *vendor = member_driver_error(member, &code);

    vendor = vendor ?: EVIDENCE_OR_ZEROS(member, files)->vendor;
    for (unsigned api = 0; api < MAX_APIS && !vendor; api++)
        if (member->state.calls[api] && vendor_of_api(api) && vendor_of_api(api)->device)
            vendor = vendor_of_api(api);
    return vendor;
}

bool member_is_in_kernel_log(const struct member *member)
{
    const struct vendor *vendor = member_vendor(member);

    return !vendor || vendor->kernel_driver;
}

char *mapped_file_path(char *out, size_t size, const struct mapped_file *file, size_t without)
{
    size_t parts = file->parts < PATH_PARTS ? file->parts : PATH_PARTS;
    size_t used = 0;

    text_copy(out, size, "/");
    for (; parts > without && used < size; parts--)
        used +=
            snprintf(out + used, size - used, "/%.*s", (int)sizeof(*file->names) - 1, file->names[parts - 1]);
    return out;
}
