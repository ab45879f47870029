#include "fleet/tally.h"

#include <pthread.h>
#include <string.h>

#include "base/cleanup.h"
#include "incident/incident.h"
#include "report/summary.h"

#define MAX_RECENT 128
/* Each namespace's share, so that one cannot crowd out the rest. */
#define MAX_RECENT_EACH 32

struct tally {
    pthread_mutex_t lock;
    uint64_t counts[FINDING_EXITED];
    cJSON *recent; /* oldest first */
};

struct tally *tally_new(void)
{
    struct tally *tally = calloc(1, sizeof(*tally));

    if (!tally || !(tally->recent = cJSON_CreateArray())) {
        free(tally);
        return NULL;
    }
    pthread_mutex_init(&tally->lock, NULL);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (tally)
        cJSON_Delete(tally->recent);
    free(tally);
}

void tally_count(struct tally *tally, const char *kind)
{
    for (size_t i = 0; i < COUNT(tally->counts); i++)
        if (strcmp(kind, incident_kind_name(i)) == 0)
            __atomic_add_fetch(&tally->counts[i], 1, __ATOMIC_RELAXED);
}

static bool is_recent(const cJSON *summary)
{
    return json_time(summary, "time") + TALLY_SPAN > clock_to_wall(clock_now());
}

static bool have_same(const cJSON *a, const cJSON *b, const char *name)
{
    return strcmp(json_text(a, name), json_text(b, name)) == 0;
}

void tally_note(struct tally *tally, const cJSON *summary)
{
    const cJSON *process = json_member(summary, "process");
    bool is_first = !summary_has_recovered(summary);
    cJSON *oldest_beside = NULL;
    int beside = 0;

    pthread_mutex_lock(&tally->lock);
    for (cJSON *next, *known = tally->recent->child; known; known = next) {
        const cJSON *other = json_member(known, "process");
        bool is_beside = have_same(process, other, "namespace");
        bool is_same_job = is_beside && strcmp(summary_job(known), summary_job(summary)) == 0;
        /* A revision may be the first to know the workload, or that there is a process at all. */
        bool is_revised = have_same(known, summary, "id") &&
                          (!other || json_number(other, "pid") == json_number(process, "pid"));

        next = known->next;
        if (is_revised || !is_recent(known) ||
            (is_same_job && have_same(known, summary, "id") && !json_member(process, "consequence"))) {
            cJSON_Delete(cJSON_DetachItemViaPointer(tally->recent, known));
            continue;
        }
        if (is_same_job && summary_is_failure(known) == summary_is_failure(summary) &&
            summary_is_hardware(known) == summary_is_hardware(summary) &&
            (process || have_same(known, summary, "pci_address")))
            is_first = false;
        if (is_beside && !beside++)
            oldest_beside = known;
    }
    if (is_first && (beside >= MAX_RECENT_EACH || cJSON_GetArraySize(tally->recent) >= MAX_RECENT))
        cJSON_Delete(cJSON_DetachItemViaPointer(
            tally->recent, beside >= MAX_RECENT_EACH ? oldest_beside : tally->recent->child));
    if (is_first)
        cJSON_AddItemToArray(tally->recent, cJSON_Duplicate(summary, true));
    pthread_mutex_unlock(&tally->lock);
}

void tally_visit_counts(struct tally *tally, void (*visit)(void *context, const char *kind, uint64_t count),
                        void *context)
{
    for (size_t i = 0; i < COUNT(tally->counts); i++)
        visit(context, incident_kind_name(i), __atomic_load_n(&tally->counts[i], __ATOMIC_RELAXED));
}

void tally_visit_recent(struct tally *tally, void (*visit)(void *context, const cJSON *summary),
                        void *context)
{
    const cJSON *summary;

    pthread_mutex_lock(&tally->lock);
    cJSON_ArrayForEach (summary, tally->recent)
        if (is_recent(summary))
            visit(context, summary);
    pthread_mutex_unlock(&tally->lock);
}
