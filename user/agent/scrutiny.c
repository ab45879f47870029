#include "agent/scrutiny.h"

#include "agent/holdings.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/order.h"
#include "report/steps_report.h"

/* Each tensor costs the job a trap while the look lasts. */
#define MOST_EVENTS 250000
#define SHORTEST SECOND
#define LONGEST (30 * SECOND)
#define FIRST_REST_WINDOWS 8
/* A site leaks if it has left a block behind in this many steps. */
#define STEPS_OF_PROOF 3
#define JUDGED_STEPS 6
#define LISTED_LEAKS 20

bool scrutiny_is_under_way(const struct scrutiny *scrutiny)
{
    return scrutiny->events;
}

static uint64_t lost_ticks(const struct services *services)
{
    uint64_t losses[LOSS_KINDS];

    kernel_read_losses(services->kernel, losses);
    return losses[LOSS_TICK_RING];
}

void scrutiny_begin(struct scrutiny *scrutiny, struct subject *subject, unsigned account)
{
    struct services *services = subject->services;
    uint64_t span = 2 * services->window;

    if (scrutiny->events || clock_now() < scrutiny->not_before || account == ACCOUNT_PINNED ||
        services_spare(services, &subject->target) ||
        !(subject->coverage.has_tensors || marks_tap_is_busy(subject->marks)) ||
        !(scrutiny->events = malloc(MOST_EVENTS * sizeof(*scrutiny->events))))
        return;
    scrutiny->device = account < MAX_DEVICES ? (int32_t)account : DEVICE_UNKNOWN;
    scrutiny->count = scrutiny->seen = scrutiny->steps = 0;
    scrutiny->lost_before = lost_ticks(services);
    subject_turn(subject, GROUP_TENSORS, true);
    if (subject->marks)
        marks_tap_follow_memory(subject, scrutiny_observe, scrutiny);
    scrutiny->began = clock_now();
    scrutiny->deadline = scrutiny->began + (span < SHORTEST ? SHORTEST : span > LONGEST ? LONGEST : span);
}

static bool is_suspected(const struct scrutiny *scrutiny, const struct memory_event *event)
{
    return event->device == scrutiny->device || (scrutiny->device == DEVICE_UNKNOWN && event->device >= 0);
}

void scrutiny_observe(void *context, const struct memory_event *event)
{
    struct scrutiny *scrutiny = context;

    if (!scrutiny->events || event->time < scrutiny->began)
        return;
    scrutiny->steps += event->kind == MEMORY_STEP || event->kind == MEMORY_STEP_OPEN;
    if (scrutiny->seen++ < MOST_EVENTS && (event->kind > MEMORY_FREE || is_suspected(scrutiny, event)))
        scrutiny->events[scrutiny->count++] = *event;
}

struct suspect {
    uint64_t identity;
    uint64_t last_step, steps, bytes;
};

static void find_leaking_site(struct scrutiny *scrutiny, const struct sitebook *book,
                              const struct steps_report *report)
{
    struct table *suspects = table_new(sizeof(uint64_t), sizeof(struct suspect));
    uint64_t most = 0;

    for (size_t i = 0; suspects && i < report->leak_count; i++) {
        const struct step_leak *leak = &report->leaks[i];
        uint64_t identity = sitebook_identity(book, leak->malloc.site);
        struct suspect *suspect = leak->freed_at ? NULL : table_obtain(suspects, &identity);

        if (!suspect)
            continue;
        suspect->steps += leak->step != suspect->last_step;
        suspect->last_step = leak->step;
        suspect->bytes += leak->malloc.size;
        if (suspect->steps >= STEPS_OF_PROOF && suspect->bytes > most) {
            most = suspect->bytes;
            scrutiny->leaking_site = leak->malloc.site;
        }
    }
    scrutiny->has_leak = most > 0;
    table_free(suspects);
}

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct memory_event *)a)->time, ((const struct memory_event *)b)->time);
}

static void keep_report(struct scrutiny *scrutiny, struct subject *subject, const struct steps_report *report,
                        const struct memory_event *latest)
{
    sitebook_settle(subject->sitebook);
    find_leaking_site(scrutiny, subject->sitebook, report);
    cJSON_Delete(scrutiny->report);
    scrutiny->report = cJSON_CreateObject();
    if (latest->allocated >= 0)
        json_add_integer(scrutiny->report, "allocated_bytes", latest->allocated);
    if (latest->reserved >= 0)
        json_add_integer(scrutiny->report, "reserved_bytes", latest->reserved);
    json_add_milliseconds(scrutiny->report, "duration_ms", scrutiny->began, clock_now());
    steps_report_add(scrutiny->report, report, holdings_add_leak_site, subject->sitebook);
    for (cJSON *leaks = json_member(scrutiny->report, "leaks"); cJSON_GetArrayItem(leaks, LISTED_LEAKS);)
        cJSON_DeleteItemFromArray(leaks, LISTED_LEAKS);
}

static void conclude(struct scrutiny *scrutiny, struct subject *subject)
{
    struct steps *steps = steps_new(&subject->services->step_rules);
    const struct memory_event *latest = NULL;
    struct steps_report report = {0};
    int result = steps ? 0 : -ENOMEM;

    qsort(scrutiny->events, scrutiny->count, sizeof(*scrutiny->events), by_time);
    for (const struct memory_event *event = scrutiny->events;
         event < scrutiny->events + scrutiny->count && !result; event++) {
        latest = event->kind <= MEMORY_FREE ? event : latest;
        result = steps_observe(steps, event);
    }
    if (latest && !result && steps_report(steps, &report) == 0)
        keep_report(scrutiny, subject, &report, latest);
    steps_report_clear(&report);
    steps_free(steps);
}

void scrutiny_stop(struct scrutiny *scrutiny, struct subject *subject)
{
    if (!scrutiny->events)
        return;
    marks_tap_follow_memory(subject, NULL, NULL);
    subject_turn(subject, GROUP_TENSORS, false);
    free(scrutiny->events);
    scrutiny->events = NULL;
}

void scrutiny_check(struct scrutiny *scrutiny, struct subject *subject)
{
    const struct steps_options *rules = &subject->services->step_rules;

    if (!scrutiny->events || (coverage_is_on(&subject->coverage, GROUP_TENSORS) &&
                              clock_now() < scrutiny->deadline && scrutiny->seen < MOST_EVENTS &&
                              scrutiny->steps < 1 + rules->skip_steps + rules->leak_steps + JUDGED_STEPS))
        return;
    /* A free that was lost would look like a leak. */
    if (!marks_tap_follow_memory(subject, NULL, NULL) &&
        lost_ticks(subject->services) == scrutiny->lost_before)
        conclude(scrutiny, subject);
    scrutiny_stop(scrutiny, subject);
    scrutiny->rest = scrutiny->rest ? 2 * scrutiny->rest : FIRST_REST_WINDOWS * subject->services->window;
    scrutiny->not_before = clock_now() + scrutiny->rest;
}

void scrutiny_clear(struct scrutiny *scrutiny)
{
    cJSON_Delete(scrutiny->report);
    *scrutiny = (struct scrutiny){0};
}
