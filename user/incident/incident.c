#include "incident/incident.h"

#include <inttypes.h>
#include <linux/random.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "incident/between_ranks.h"
#include "incident/rank_groups.h"

/* A launcher takes a job down within this long of a rank's exit. */
#define TEARDOWN (30 * SECOND)

/* All that is kept of a member that found no room. */
struct omitted_member {
    uint64_t serial;
    uint64_t stall_id;
    enum stall_state stall_state;
};

struct incident *incident_new(void)
{
    struct incident *incident = calloc(1, sizeof(*incident));
    uint64_t random;

    if (!incident)
        return NULL;
    if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
        random = clock_now();
    snprintf(incident->id, sizeof(incident->id), "%012" PRIx64, random & UINT64_C(0xffffffffffff));
    incident->wall_offset = clock_to_wall(0);
    return incident;
}

void incident_free(struct incident *incident)
{
    if (!incident)
        return;
    for (size_t i = 0; i < incident->count; i++)
        member_free(incident->members[i]);
    hash_table_free(incident->omitted);
    free(incident);
}

/* Another rank's exit can make a rank abort, wait or be killed, but it cannot make it fault. */
static bool has_cause_of_its_own(const struct member *member)
{
    return member_kind(member)->is_own_cause &&
           !(member->kind == FINDING_CRASH && member->cause.signal == SIGABRT);
}

static int by_time(const void *a, const void *b)
{
    const struct member *first = *(struct member *const *)a;
    const struct member *second = *(struct member *const *)b;

    /* The ranks of one stall have no order in time. */
    if (member_kind(first)->is_stall && member_kind(second)->is_stall && first->stall.id == second->stall.id)
        return strverscmp(first->identity.rank, second->identity.rank);
    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return (first->ids.pid > second->ids.pid) - (first->ids.pid < second->ids.pid);
}

/* The first member on the failed device, or else the first that got a hardware error; else the count. */
static size_t find_hardware_victim(const struct incident *incident)
{
    const struct log_entry *entry = log_excerpt_most_severe(&incident->log);
    size_t found = incident->count;

    for (size_t i = 0; i < incident->count; i++) {
        const struct member *member = incident->members[i];
        if (member->kind == FINDING_HARDWARE && found == incident->count)
            found = i;
        if (entry && member->kind != FINDING_ENDED &&
            log_entry_relation(entry, &member->devices) == DEVICE_SAME)
            return i;
    }
    return found;
}

/* A parent that passes on its child's error status has only waited. */
static bool follows_failed_child(const struct incident *incident, size_t place)
{
    for (size_t i = 0; i < place; i++)
        if (incident->members[i]->ids.parent == incident->members[place]->ids.pid &&
            incident->members[i]->wait_status)
            return member_kind(incident->members[place])->is_plain_end;
    return false;
}

/* Whether a member outranks an earlier one that only gave up on a peer. */
static bool has_evidence_of_its_own(const struct member *member)
{
    return has_cause_of_its_own(member) || member_kind(member)->is_stall ||
           member_words(member)->kind == WORDS_PROGRAM_ERROR;
}

static size_t find_cause_of_stall(const struct incident *incident, uint64_t stall_id)
{
    const struct job_rank_place *cause = incident->collective ? incident->collective->cause : NULL;
    struct rank_groups groups;

    for (size_t i = 0; cause && i < incident->count; i++)
        if (identity_rank_number(&incident->members[i]->identity) == cause->number)
            return i;
    rank_groups_make(&groups, incident->members, incident->count, stall_id);
    return groups.items->first;
}

/* The members are in order of time. */
static size_t find_first_cause(const struct incident *incident)
{
    struct member *const *all = incident->members;
    size_t hardware_victim = find_hardware_victim(incident);
    bool any_has_own = false, has_victim = false;

    if (hardware_victim < incident->count)
        return hardware_victim;
    for (size_t i = 0; i < incident->count; i++)
        any_has_own |= has_cause_of_its_own(all[i]);
    for (size_t i = 0; i < incident->count; i++) {
        bool is_victim = member_gave_up_on_peer(all[i]) || follows_failed_child(incident, i);

        has_victim |= is_victim;
        if (is_victim || all[i]->kind == FINDING_ENDED || (all[i]->kind == FINDING_EXITED && any_has_own) ||
            (has_victim && !has_evidence_of_its_own(all[i])))
            continue;
        return member_kind(all[i])->is_stall ? find_cause_of_stall(incident, all[i]->stall.id) : i;
    }
    return 0;
}

/* A rank that waited or gave up is a victim, of the network or of a rank that has no failure of its own to
 * show. */
static size_t look_behind_victim(struct incident *incident, size_t first)
{
    const struct member *victim = incident->members[first];
    size_t found;

    incident->first_cause = CAUSE_OWN;
    if (incident->log.count || !(member_kind(victim)->is_stall || member_gave_up_on_peer(victim) ||
                                 comm_error_is_of_network(member_comm_error(victim))))
        return first;
    if ((found = ranks_find_network_fault(incident->members, incident->count)) < incident->count &&
        (found == first || member_kind(victim)->is_stall || !has_cause_of_its_own(victim)))
        incident->first_cause = CAUSE_NETWORK;
    else if ((found = ranks_find_late(incident->members, incident->count)) < incident->count)
        incident->first_cause = CAUSE_LATE;
    return incident->first_cause ? found : first;
}

static void put_first_cause_on_top(struct incident *incident)
{
    struct member **all = incident->members;

    if (!incident->count)
        return;
    qsort(all, incident->count, sizeof(struct member *), by_time);

    size_t first = look_behind_victim(incident, find_first_cause(incident));
    struct member *member = all[first];

    memmove(all + 1, all, first * sizeof(struct member *));
    all[0] = member;
}

static void note_omitted(void *context, void *item)
{
    struct incident *incident = context;
    const struct omitted_member *omitted = item;

    if (!incident->omitted)
        incident->omitted = hash_table_new(sizeof(omitted->serial), sizeof(*omitted));

    struct omitted_member *slot = incident->omitted ? hash_table_obtain(incident->omitted, omitted) : NULL;
    if (slot)
        *slot = *omitted;
}

void incident_omit(struct incident *incident, uint64_t serial)
{
    note_omitted(incident, &(struct omitted_member){.serial = serial});
}

void incident_add(struct incident *incident, struct member *member)
{
    struct member **all = incident->members;
    size_t place = 0;

    while (place < incident->count && all[place]->serial != member->serial)
        place++;
    if (hash_table_find(incident->omitted, &member->serial))
        hash_table_remove(incident->omitted, &member->serial);
    /* The latest member makes way, because the new one may be the first cause. */
    if (place == MAX_MEMBERS) {
        const struct member *last = all[--place];
        note_omitted(incident, &(struct omitted_member){last->serial, last->stall.id, last->stall.job.state});
    }
    if (place == incident->count)
        incident->count++;
    else
        member_free(all[place]);
    all[place] = member;
    put_first_cause_on_top(incident);
}

bool incident_add_line(struct incident *incident, const struct log_entry *entry)
{
    bool is_new = log_excerpt_add(&incident->log, entry);

    put_first_cause_on_top(incident);
    return is_new;
}

bool incident_clear_device(struct incident *incident, const char *device)
{
    bool has_changed = false;

    for (size_t i = 0; i <= incident->count; i++) {
        struct log_excerpt *log = i < incident->count ? &incident->members[i]->log : &incident->log;
        for (struct log_entry *entry = log->entries; entry < log->entries + log->count; entry++) {
            bool is_cleared = xid_is_reported_alone(entry->xid) && strcmp(entry->device, device) == 0;
            has_changed |= is_cleared && !entry->is_cleared;
            entry->is_cleared |= is_cleared;
        }
    }
    return has_changed;
}

void incident_merge(struct incident *incident, struct incident *other)
{
    if (other->omitted)
        hash_table_visit(other->omitted, note_omitted, incident);
    while (other->count)
        incident_add(incident, other->members[--other->count]);
}

bool incident_has(const struct incident *incident, const struct member *member)
{
    for (size_t i = 0; i < incident->count; i++)
        if (incident->members[i]->serial == member->serial)
            return true;
    return hash_table_find(incident->omitted, &member->serial);
}

const struct member *incident_first(const struct incident *incident)
{
    return incident->count ? incident->members[0] : NULL;
}

const struct log_entry *incident_log_cause(const struct incident *incident)
{
    const struct member *first = incident_first(incident);
    const struct log_entry *entry = log_excerpt_most_severe(&incident->log);

    return entry || !first ? entry : member_log_cause(first);
}

enum finding_kind incident_kind(const struct incident *incident)
{
    const struct log_entry *entry = incident_log_cause(incident);

    if (entry && xid_is_reported_alone(entry->xid))
        return FINDING_HARDWARE;
    if (incident->first_cause)
        return incident->first_cause == CAUSE_NETWORK ? FINDING_NETWORK : FINDING_HANG;
    return incident->count ? incident->members[0]->kind : FINDING_DEVICE_FAULT;
}

bool incident_is_hardware(const struct incident *incident)
{
    return incident_kind(incident) == FINDING_HARDWARE;
}

bool incident_has_failed_device(const struct incident *incident)
{
    const struct log_entry *entry = incident_log_cause(incident);

    if (entry && (entry->is_cleared || entry->xid->role == XID_DEVICE))
        return !entry->is_cleared;
    return incident->count && incident->members[0]->kind == FINDING_HARDWARE &&
           !(entry && entry->xid->blame == BLAME_HARDWARE);
}

uint64_t incident_time(const struct incident *incident)
{
    const struct log_entry *entry = incident_log_cause(incident);
    const struct member *first = incident_first(incident);

    return first && (!entry || first->time < entry->time) ? first->time : entry ? entry->time : 0;
}

/* Its peers' errors then follow from a planned end, and only a failure of their own is reported. */
static bool was_asked_to_end(const struct member *member)
{
    return member->kind == FINDING_ENDED && member->cause.signal != SIGKILL &&
           (member->cause.signal || member->cause.flags & AFTER_SIGTERM || !WIFEXITED(member->wait_status));
}

static bool has_taken_others_down(const struct incident *incident)
{
    const struct member *first = incident->members[0];
    bool found = false;

    for (size_t i = 1; i < incident->count; i++) {
        const struct member *other = incident->members[i];
        if (!member_kind(other)->is_plain_end)
            return true;
        if (member_gave_up_on_peer(other) || (first->ids.parent == other->ids.pid && other->wait_status))
            return true;
        if (other->time < first->time)
            return false; /* the job was being ended already */
        found |= first->kind == FINDING_EXITED && other->time - first->time < TEARDOWN;
    }
    return found;
}

/* Counts the ranks that have reported on one state of one stall. */
struct rank_count {
    const struct stall_membership *stall;
    size_t count;
};

static void count_rank(void *context, void *item)
{
    struct rank_count *ranks = context;
    const struct omitted_member *rank = item;

    ranks->count += rank->stall_id == ranks->stall->id && rank->stall_state == ranks->stall->job.state;
}

static enum report_state report_state_of_stall(const struct incident *incident)
{
    struct rank_count ranks = {&incident_first(incident)->stall, 0};

    for (size_t i = 0; i < incident->count; i++) {
        const struct stall_membership *stall = &incident->members[i]->stall;
        if (stall->has_given_up)
            return REPORT_REPORTED;
        count_rank(&ranks, &(struct omitted_member){.stall_id = stall->id, .stall_state = stall->job.state});
    }
    if (incident->omitted)
        hash_table_visit(incident->omitted, count_rank, &ranks);
    /* The odd rank is not known until every rank has reported. */
    if (ranks.count < ranks.stall->ranks)
        return REPORT_LATENT;
    return ranks.stall->job.state == STALL_CONFIRMED ? REPORT_REPORTED : REPORT_PROVISIONAL;
}

enum report_state incident_report_state(const struct incident *incident)
{
    const struct member *first = incident_first(incident);

    if (incident->log.count || !first)
        return REPORT_REPORTED;
    if (member_kind(first)->is_plain_end && !incident->first_cause)
        return !was_asked_to_end(first) && has_taken_others_down(incident) ? REPORT_REPORTED : REPORT_LATENT;
    return member_kind(first)->is_stall ? report_state_of_stall(incident) : REPORT_REPORTED;
}

const char *incident_provisional_reason(struct member *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (members[i]->stall.has_given_up)
            return NULL;
    return members[0]->stall.job.provisional_reason;
}

uint64_t incident_recovered_at(const struct incident *incident)
{
    uint64_t latest = 0;

    /* A device that has failed stays a failure, even if the job gets going again. */
    if (incident->log.count)
        return 0;
    for (size_t i = 0; i < incident->count && member_kind(incident->members[0])->is_stall; i++) {
        const struct stall_membership *stall = &incident->members[i]->stall;
        if (activity_is_stuck(stall->activity.kind) && !stall->recovered_at)
            return 0;
        latest = stall->recovered_at > latest ? stall->recovered_at : latest;
    }
    return latest;
}

bool incident_is_consequence(const struct incident *incident, const struct member *member)
{
    return incident->log.count ||
           (member != incident_first(incident) &&
            (member->time >= incident_time(incident) || member_gave_up_on_peer(member)));
}
