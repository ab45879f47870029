#include "agent/overflows.h"

#include <stdlib.h>
#include <string.h>

#include "agent/cores.h"
#include "base/clock.h"

#define LISTED_REGISTRATIONS 16

struct registration {
    struct dump_switch call;
    uint32_t api;
    bool is_on;
    bool holds_buffer, holds_pointer;
    uint64_t ended_at; /* when it was unregistered, or its owner destroyed */
};

static const char *mode_name(uint32_t mode)
{
    static const char *const names[] = {"none", "aicore_overflow", "atomic_overflow", "all"};

    return mode < sizeof(names) / sizeof(*names) ? names[mode] : "unknown";
}

static const char *owner_name(uint32_t api)
{
    return strstr(vendor_api(api)->name, "Stream") ? "stream" : "model";
}

static cJSON *describe(cJSON *object, const struct registration *registration, bool has_ids)
{
    const struct dump_switch *call = &registration->call;

    json_add_text(object, "for", owner_name(registration->api));
    json_add_address(object, "handle", call->owner);
    json_add_text(object, "mode", mode_name(call->mode));
    json_add_address(object, "buffer", call->buffer);
    if (has_ids) {
        json_add_integer(object, "stream", call->stream);
        json_add_integer(object, "task", call->task);
        cJSON_AddBoolToObject(object, "registered", registration->is_on);
    }
    return object;
}

static void file(struct inquiry *inquiry, struct casualty *casualty, uint64_t site)
{
    sitebook_settle(inquiry->subject->sitebook);
    casualty->stacks = sitebook_stack(inquiry->subject->sitebook, site);
    inquiry_file(inquiry, casualty);
    casualty_free(casualty);
}

static void file_refusal(struct inquiry *inquiry, const struct occurrence *event,
                         const struct registration *registration)
{
    struct casualty *casualty = subject_as_casualty(inquiry->subject, FINDING_OVERFLOW_DUMP, event->time_ns);

    if (!casualty)
        return;
    casualty->has_cause = true;
    casualty->cause = *event;
    json_add_text(
        describe(cJSON_AddObjectToObject(casualty_details(casualty), "overflow_dump"), registration, false),
        "problem", "registration_failed");
    file(inquiry, casualty, registration->call.site);
}

static void file_leftover(struct inquiry *inquiry, const struct registration *registration)
{
    struct casualty *casualty =
        subject_as_casualty(inquiry->subject, FINDING_OVERFLOW_DUMP, registration->ended_at);

    if (!casualty)
        return;

    cJSON *object =
        describe(cJSON_AddObjectToObject(casualty_details(casualty), "overflow_dump"), registration, true);
    cJSON *unfreed = cJSON_AddArrayToObject(object, "unfreed");
    json_add_text(object, "problem", "not_released");
    if (registration->holds_buffer)
        json_add_address(unfreed, NULL, registration->call.buffer);
    if (registration->holds_pointer)
        json_add_address(unfreed, NULL, registration->call.pointer);
    file(inquiry, casualty, registration->call.site);
}

/* Its buffers are freed just after its end, so it is judged only once that has had time. */
static void settle(struct overflow_watch *watch, struct inquiry *inquiry, uint64_t ended_before)
{
    for (size_t i = watch->count; i-- > 0;) {
        struct registration *registration = &watch->registrations[i];
        bool is_released =
            !registration->is_on && !registration->holds_buffer && !registration->holds_pointer;

        if (!is_released && (!registration->ended_at || registration->ended_at >= ended_before))
            continue;
        if (!is_released && !watch->has_filed_leftover)
            file_leftover(inquiry, registration);
        watch->has_filed_leftover |= !is_released;
        *registration = watch->registrations[--watch->count];
    }
}

static void turn_on(struct overflow_watch *watch, struct inquiry *inquiry,
                    const struct observation *observation)
{
    struct subject *subject = inquiry->subject;
    const struct occurrence *event = &observation->event;
    const struct dump_switch *call = &observation->state.dump_switch;
    struct registration registration = {*call,         event->api, true, event->flags & IS_IN_LEDGER,
                                        call->pointer, 0};

    if (event->code) {
        history_note(&subject->history, event->time_ns, "%s returned %d", vendor_api(event->api)->name,
                     event->code);
        if (!watch->has_filed_refusal)
            file_refusal(inquiry, event, &registration);
        watch->has_filed_refusal = true;
        return;
    }
    history_note(&subject->history, event->time_ns,
                 "overflow dumps (%s) on for a %s: buffer 0x%llx, stream %u, task %u", mode_name(call->mode),
                 owner_name(event->api), call->buffer, call->stream, call->task);
    watch->dumps_since = watch->dumps_since ?: event->time_ns;
    watch->registrations = watch->registrations ?: calloc(MAX_REGISTRATIONS, sizeof(registration));
    if (watch->registrations && watch->count < MAX_REGISTRATIONS)
        watch->registrations[watch->count++] = registration;
    subject_turn(subject, GROUP_OVERFLOWS, true);
}

static void update(struct registration *registration, struct subject *subject,
                   const struct observation *observation)
{
    const struct occurrence *event = &observation->event;

    if (event->kind == EVENT_DUMP_BUFFER_FREED) {
        registration->holds_buffer &= event->address != registration->call.buffer;
        registration->holds_pointer &= event->address != registration->call.pointer;
    } else if (event->kind == EVENT_EXIT) {
        registration->ended_at = registration->ended_at ?: event->time_ns;
    } else if (observation->state.dump_switch.owner == registration->call.owner && !registration->ended_at) {
        /* The graph engine goes on when unregistering fails, and so has done its part. */
        registration->is_on = vendor_api(event->api)->kind != CALL_DUMP_OFF;
        registration->ended_at = event->time_ns;
        history_note(&subject->history, event->time_ns, "%s returned %d", vendor_api(event->api)->name,
                     event->code);
    }
}

void overflows_observe(struct overflow_watch *watch, struct inquiry *inquiry,
                       const struct observation *observation)
{
    const struct occurrence *event = &observation->event;
    /* A process that fails has a better reason to leave things behind. */
    bool has_finished = event->kind == EVENT_EXIT && !event->code;

    if (event->kind == EVENT_DUMP_SWITCH && vendor_api(event->api)->kind == CALL_DUMP_ON)
        return turn_on(watch, inquiry, observation);
    if (event->kind != EVENT_DUMP_SWITCH && event->kind != EVENT_DUMP_BUFFER_FREED && !has_finished)
        return;
    for (size_t i = 0; i < watch->count; i++)
        update(&watch->registrations[i], inquiry->subject, observation);
    settle(watch, inquiry, has_finished ? UINT64_MAX : 0);
}

static void file_overflow(const struct overflow_watch *watch, struct inquiry *inquiry,
                          const struct overflow_counts *during)
{
    struct subject *subject = inquiry->subject;
    const struct overflows *latest = &subject->state.overflows;
    struct casualty *casualty = subject_as_casualty(subject, FINDING_OVERFLOW, clock_now());

    if (!casualty)
        return;
    casualty->has_cause = during->codes;
    casualty->cause =
        (struct occurrence){.kind = EVENT_DUMP_SWITCH, .api = latest->api, .code = latest->code};

    cJSON *overflow = cJSON_AddObjectToObject(casualty_details(casualty), "overflow");
    json_add_milliseconds(overflow, "duration_ms", 0, during->time);
    json_add_integer(overflow, "codes", (int64_t)during->codes);
    json_add_integer(overflow, "codes_in_all", (int64_t)latest->count);
    json_add_integer(overflow, "waits", (int64_t)during->waits);
    json_add_integer(overflow, "dump_files", (int64_t)during->dumps);

    cJSON *registrations = cJSON_AddArrayToObject(overflow, "registrations");
    for (size_t i = 0; i < watch->count && i < LISTED_REGISTRATIONS; i++)
        describe(json_append_object(registrations), &watch->registrations[i], true);
    if (watch->dumps_since)
        cores_keep_ascend(subject->services, &subject->target, ASCEND_OVERFLOW_DUMPS,
                          casualty->time - during->time, overflow, "dumps");
    file(inquiry, casualty, latest->site);
}

void overflows_end_window(struct overflow_watch *watch, struct inquiry *inquiry)
{
    struct subject *subject = inquiry->subject;
    const struct process_state *state = &subject->state;
    struct overflow_counts counts = {clock_now(), state->overflows.count, state->overflows.slices,
                                     state->progress, 0};
    struct overflow_counts during;

    if (inquiry->failure || inquiry->has_ended)
        return;
    settle(watch, inquiry, counts.time - subject->services->window);
    if (watch->dumps_since && !watch->detector.has_found)
        counts.dumps = ascend_files_measure(&subject->target, ASCEND_OVERFLOW_DUMPS,
                                            clock_to_wall(watch->dumps_since), NULL);
    if (overflow_judge(&watch->detector, &counts, &during))
        file_overflow(watch, inquiry, &during);
}

void overflows_clear(struct overflow_watch *watch)
{
    free(watch->registrations);
    *watch = (struct overflow_watch){0};
}
