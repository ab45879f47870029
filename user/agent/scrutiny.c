#include "agent/scrutiny.h"

#include "agent/holdings.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "report/steps_report.h"

/* Each tensor costs the job a trap while the look lasts. */
#define MOST_EVENTS 500000
#define SHORTEST SECOND
#define LONGEST (30 * SECOND)
#define FIRST_REST_WINDOWS 8
/* A site leaks if it has left a block behind in this many steps. */
#define STEPS_OF_PROOF 3
#define JUDGED_STEPS 6
#define LISTED_LEAKS 20

bool scrutiny_is_under_way(const struct scrutiny *scrutiny)
{
    return scrutiny->steps;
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

    if (scrutiny->steps || clock_now() < scrutiny->not_before || account == ACCOUNT_PINNED ||
        !subject->coverage.has_framework || !(scrutiny->steps = steps_new(&services->step_rules)))
        return;
    scrutiny->device = account < MAX_DEVICES ? (int32_t)account : DEVICE_UNKNOWN;
    scrutiny->events = 0;
    scrutiny->latest = (struct memory_event){0};
    scrutiny->lost_before = lost_ticks(services);
    coverage_probe(&subject->coverage, services, &subject->target, GROUP_TENSORS, scrutiny->probes);
    scrutiny->began = clock_now();
    scrutiny->deadline = scrutiny->began + (span < SHORTEST ? SHORTEST : span > LONGEST ? LONGEST : span);
}

static bool is_suspected(const struct scrutiny *scrutiny, const struct memory_event *event)
{
    return event->device == scrutiny->device || (scrutiny->device == DEVICE_UNKNOWN && event->device >= 0);
}

void scrutiny_observe(struct scrutiny *scrutiny, const struct memory_event *event)
{
    bool is_of_block = event->kind == MEMORY_MALLOC || event->kind == MEMORY_FREE;

    if (!scrutiny->steps || event->time < scrutiny->began)
        return;
    scrutiny->events++;
    if (is_of_block && !is_suspected(scrutiny, event))
        return;
    if (is_of_block)
        scrutiny->latest = *event;
    if (steps_observe(scrutiny->steps, event))
        scrutiny->events = MOST_EVENTS;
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

static void conclude(struct scrutiny *scrutiny, struct subject *subject)
{
    struct steps_report report;

    sitebook_settle(subject->sitebook);
    if (steps_report(scrutiny->steps, &report) == 0) {
        cJSON_Delete(scrutiny->report);
        scrutiny->report = cJSON_CreateObject();
        find_leaking_site(scrutiny, subject->sitebook, &report);
        json_add_integer(scrutiny->report, "allocated_bytes", scrutiny->latest.allocated);
        json_add_integer(scrutiny->report, "reserved_bytes", scrutiny->latest.reserved);
        json_add_milliseconds(scrutiny->report, "duration_ms", scrutiny->began, clock_now());
        steps_report_add(scrutiny->report, &report, holdings_add_leak_site, subject->sitebook);
        for (cJSON *leaks = json_member(scrutiny->report, "leaks"); cJSON_GetArrayItem(leaks, LISTED_LEAKS);)
            cJSON_DeleteItemFromArray(leaks, LISTED_LEAKS);
    }
    steps_report_clear(&report);
}

static void stop(struct scrutiny *scrutiny)
{
    uprobes_free_all(scrutiny->probes, MAX_DRIVERS);
    for (size_t i = 0; i < MAX_DRIVERS; i++)
        scrutiny->probes[i] = NULL;
    steps_free(scrutiny->steps);
    scrutiny->steps = NULL;
}

void scrutiny_check(struct scrutiny *scrutiny, struct subject *subject)
{
    const struct steps_options *rules = &subject->services->step_rules;

    if (!scrutiny->steps ||
        (clock_now() < scrutiny->deadline && scrutiny->events < MOST_EVENTS &&
         steps_ended(scrutiny->steps) < 1 + rules->skip_steps + rules->leak_steps + JUDGED_STEPS))
        return;
    /* A free that was lost would look like a leak. */
    if (lost_ticks(subject->services) == scrutiny->lost_before && scrutiny->latest.time)
        conclude(scrutiny, subject);
    stop(scrutiny);
    scrutiny->rest = scrutiny->rest ? 2 * scrutiny->rest : FIRST_REST_WINDOWS * subject->services->window;
    scrutiny->not_before = clock_now() + scrutiny->rest;
}

void scrutiny_clear(struct scrutiny *scrutiny)
{
    stop(scrutiny);
    cJSON_Delete(scrutiny->report);
    *scrutiny = (struct scrutiny){0};
}
