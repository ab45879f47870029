#include "incident/incident.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"

struct incident *incident_new(const struct finding *finding, const struct target *target,
                              const struct history *history)
{
    struct incident *incident = calloc(1, sizeof(*incident));
    uint64_t random;

    if (!incident)
        return NULL;
    if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
        random = clock_now();
    snprintf(incident->id, sizeof(incident->id), "%012" PRIx64, random & UINT64_C(0xffffffffffff));
    incident->time = finding->time;
    incident->wall_time = clock_to_wall(finding->time);
    incident->kind = finding->kind;
    incident->who = finding->cause ? finding->cause->event.who : target->who;
    incident->identity = target->identity;
    incident->churn = finding->churn;
    incident->history = history;
    if (finding->cause) {
        incident->has_cause = true;
        incident->cause = finding->cause->event;
        incident->state = finding->cause->state;
    }
    return incident;
}

void incident_free(struct incident *incident)
{
    if (!incident)
        return;
    stacks_free(&incident->stacks);
    debugger_report_clear(&incident->debugger);
    free(incident);
}

const char *incident_kind_name(enum finding_kind kind)
{
    static const char *const names[] = {
        [FINDING_DEVICE_FAULT] = "device_fault",
        [FINDING_HARDWARE] = "hardware",
        [FINDING_INIT_FAILURE] = "init_failure",
        [FINDING_CRASH] = "crash",
        [FINDING_CHURN] = "churn",
    };

    return names[kind];
}
