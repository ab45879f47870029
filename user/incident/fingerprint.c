#include "incident/fingerprint.h"

#include <stdio.h>

#include "base/text.h"

#define FINGERPRINT_FRAMES 4

/* Names, where there are any, survive a rebuild; offsets at least survive a restart. */
static uint64_t hash_native(uint64_t hash, const struct stack *stack)
{
    char place[256];
    size_t used = 0;

    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count; frame++) {
        if (frame_is_plumbing(frame) || used++ >= FINGERPRINT_FRAMES)
            continue;
        snprintf(place, sizeof(place), "%s+%llx", frame->module, (unsigned long long)frame->offset);
        hash = text_hash(hash, *frame->function ? frame->function : place);
    }
    return hash;
}

static uint64_t hash_python(uint64_t hash, const struct frame *from, const struct frame *end)
{
    for (const struct frame *frame = from; frame < end && frame < from + FINGERPRINT_FRAMES; frame++)
        hash = text_hash(text_hash(hash, frame->function), text_basename(frame->file));
    return hash;
}

uint64_t fingerprint_of_casualty(const struct casualty *casualty)
{
    const struct stack *stack = casualty->stacks.count ? casualty->stacks.items : NULL;
    const struct occurrence *cause = &casualty->cause;
    const struct code *code;
    uint32_t number = casualty_driver_error(casualty, &code) ? (uint32_t)cause->code
                      : casualty->kind == FINDING_EXITED     ? (uint32_t)casualty->wait_status
                                                             : cause->signal;
    uint64_t hash = text_hash(HASH_START + number, incident_kind_name(casualty->kind));

    /* The host's stack shows only who waited for the kernel. */
    const cJSON *state = casualty->debugger.device_state;
    if (json_member(state, "exception") && json_member(state, "kernel"))
        return text_hash(text_hash(HASH_START, json_text(json_member(state, "exception"), "name")),
                         json_text(state, "kernel"));
    const cJSON *plog = json_member(casualty->details, "plog");
    if (json_member(plog, "kernel"))
        return text_hash(hash, json_text(plog, "kernel"));
    /* Where a process stood when someone stopped it is chance. */
    if (!stack || casualty->kind == FINDING_STOPPED ||
        casualty->standstill.pulse.activity == ACTIVITY_POLLING)
        return hash ^ casualty->identity.workload;
    if (!stack->python_count)
        return hash_native(hash, stack);
    /* The interpreter's own frames vary as it specializes, so they count only where the bug is native. */
    if (casualty->kind == FINDING_CRASH)
        hash = hash_native(hash, stack);
    return hash_python(hash, casualty_site(casualty), stack->python + stack->python_count);
}

uint64_t fingerprint_of_incident(const struct incident *incident)
{
    const struct log_entry *entry = incident_log_cause(incident);
    char name[24];

    if (entry && (incident->log.count || incident_is_hardware(incident)))
        return text_hash(HASH_START, log_entry_name(name, sizeof(name), entry));
    return fingerprint_of_casualty(incident_first(incident));
}
