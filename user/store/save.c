#include "store/save.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "incident/fingerprint.h"
#include "store/json.h"

static const char *role_of(const struct member *member)
{
    const struct finding_properties *kind = member_kind(member);

    if (kind->is_warning || member->kind == FINDING_SNAPSHOT)
        return "warning";
    if (kind->is_device_fault || kind->is_stall)
        return kind->is_stall ? "stall" : "fault";
    return kind->is_plain_end || member->cause.signal == SIGABRT ? "gave up" : "end";
}

static struct store_party party_of(const struct member *member)
{
    const struct code *code;

    return (struct store_party){
        .pid = member->ids.pid,
        .pod = member->identity.pod,
        .job = member->identity.job,
        .container = member->identity.container,
        .device = member->device,
        .fingerprint = member->kind == FINDING_DEVICE_FAULT ? fingerprint_of_member(member) : 0,
        .process = member_process_key(member),
        .job_key = member->job,
        .role = role_of(member),
        .kind = finding_kind_name(member->kind),
        .code = member_driver_error(member, &code) ? member->cause.code : 0,
        .is_over = member->recovered_at || member->stall.recovered_at,
    };
}

bool member_was_reported(struct store *store, const struct member *member, uint64_t agent_started)
{
    struct store_party party = party_of(member);

    return store && member->ids.born_ns < agent_started && member->kind != FINDING_SNAPSHOT &&
           store_has_reported(store, &party, member->worked_at > agent_started, clock_to_wall(agent_started));
}

static size_t list_parties(const struct incident *incident, struct store_party parties[MAX_MEMBERS + 1])
{
    const struct log_entry *cause = incident_log_cause(incident);
    size_t count = 0;

    for (; count < incident->count; count++) {
        parties[count] = party_of(incident->members[count]);
        parties[count].is_over |= incident_recovered_at(incident) != 0;
        /* A peer's device is not the one that failed. */
        if (count && incident_is_hardware(incident))
            parties[count].device = NULL;
    }
    if (cause && incident->log.count)
        parties[count++] = (struct store_party){.device = cause->device};
    return count;
}

static char *save(struct store *store, const struct incident *incident, struct saving *saving,
                  const struct device_health *health, struct verdict *verdict)
{
    struct store_party parties[MAX_MEMBERS + 1];
    struct error error = {"out of memory"};
    struct recurrence recurrence = {0};
    struct store_row row = {
        .id = incident->id,
        .wall_time = incident->wall_offset + incident_time(incident),
        .fingerprint = fingerprint_of_incident(incident),
        .tenant = incident->count
                      ? identity_tenant(&incident_first(incident)->identity, &incident_first(incident)->ids)
                      : 0,
        .workload = incident->count ? incident_first(incident)->identity.workload : 0,
        .is_hardware = incident_has_failed_device(incident),
        .is_provisional = saving->is_provisional,
        .sharing = saving->sharing.is_own ? &saving->sharing : NULL,
        .parties = parties,
        .party_count = list_parties(incident, parties),
    };
    if (store)
        store_count_recurrence(store, &row, &recurrence);
    verdict_reach(incident, &recurrence, health, verdict);
    char *document = incident_json_write(incident, verdict, &recurrence);
    row.document = document;

    int evicted = !store ? 0 : document ? store_put(store, &row, &error) : -ENOMEM;
    if (evicted > 0)
        log_line("--quota pushed out %d older incident%s", evicted, evicted == 1 ? "" : "s");
    saving->has_failed = evicted < 0;
    if (saving->has_failed && !saving->is_retry) {
        log_line("cannot store incident %s (%s); it follows here", incident->id, error.text);
        log_document(document ?: "");
    }
    return document;
}

char *incident_save(struct store *store, struct incident *incident, struct saving *saving,
                    const struct device_health *health, struct verdict *verdict)
{
    char *document = save(store, incident, saving, health, verdict);

    if (!*saving->sharing.twin || strcmp(saving->sharing.twin, incident->id) == 0)
        return document;
    free(document);
    TEXT_COPY(incident->id, saving->sharing.twin);
    return save(store, incident, saving, health, verdict);
}
