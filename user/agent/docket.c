#include "agent/docket.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "incident/fingerprint.h"
#include "incident/joining.h"
#include "report/filing.h"

#define MAX_OPEN 128
/* Long enough for a watchdog to run out, and for the next job to meet the same device. */
#define OPEN_FOR (60 * MINUTE)

struct dossier {
    struct incident *incident;
    uint64_t touched;
    enum standing standing; /* the highest that it has had */
    uint64_t announced;     /* the fingerprint that was logged */
    unsigned revision;
};

struct docket {
    struct store *store;
    struct logbook *logbook;
    const char *node;
    struct docket_listener listener;
    pthread_mutex_t lock;
    size_t count;
    struct dossier open[MAX_OPEN];
};

struct docket *docket_new(struct store *store, struct logbook *logbook, const char *node,
                          struct docket_listener listener)
{
    struct docket *docket = calloc(1, sizeof(*docket));

    if (docket) {
        docket->store = store;
        docket->logbook = logbook;
        docket->node = node;
        docket->listener = listener;
        pthread_mutex_init(&docket->lock, NULL);
    }
    return docket;
}

static void close_dossier(struct docket *docket, struct dossier *dossier)
{
    incident_free(dossier->incident);
    *dossier = docket->open[--docket->count];
}

void docket_free(struct docket *docket)
{
    while (docket && docket->count)
        close_dossier(docket, docket->open);
    free(docket);
}

static void save(struct docket *docket, struct dossier *dossier)
{
    const struct incident *incident = dossier->incident;
    enum standing standing = incident_standing(incident);
    struct verdict verdict;

    dossier->touched = clock_now();
    dossier->standing = standing > dossier->standing ? standing : dossier->standing;
    if (standing == STANDING_LATENT && dossier->standing != STANDING_REPORTED)
        return;

    char *document =
        filing_store(docket->store, incident, dossier->standing == STANDING_PROVISIONAL, &verdict);
    if (dossier->standing == STANDING_PROVISIONAL)
        return free(document);

    bool has_recovered = incident_recovered_at(incident);
    uint64_t news = fingerprint_of_incident(incident) + has_recovered;
    dossier->revision += news != dossier->announced;
    docket->listener.hear(docket->listener.context, document, dossier->revision);
    if (news == dossier->announced)
        return;
    log_line("incident %s%s: %s", incident->id,
             has_recovered        ? " has recovered"
             : dossier->announced ? " revised"
                                  : "",
             verdict.summary);
    dossier->announced = news;
}

/* A living process will file again, if only to say how it ended. */
static bool is_awaited(const struct dossier *dossier)
{
    const struct incident *incident = dossier->incident;

    for (size_t i = 0; i < incident->count && !incident_recovered_at(incident); i++)
        if (!incident->casualties[i]->has_ended && !finding_is_warning(incident->casualties[i]->kind))
            return true;
    return false;
}

static bool matters_less(const struct dossier *a, const struct dossier *b)
{
    unsigned first = 2 * is_awaited(a) + (a->standing == STANDING_REPORTED);
    unsigned second = 2 * is_awaited(b) + (b->standing == STANDING_REPORTED);

    return first != second ? first < second : a->touched < b->touched;
}

static struct dossier *open_dossier(struct docket *docket)
{
    struct incident *incident = incident_new();
    struct dossier *least = docket->open;

    if (!incident) {
        log_line("out of memory for an incident");
        return NULL;
    }
    incident->node = docket->node;
    for (size_t i = 1; i < docket->count; i++)
        if (matters_less(&docket->open[i], least))
            least = &docket->open[i];
    if (docket->count == MAX_OPEN)
        close_dossier(docket, least);
    docket->open[docket->count] = (struct dossier){.incident = incident};
    return &docket->open[docket->count++];
}

static struct dossier *find_dossier(struct docket *docket, const struct casualty *casualty,
                                    const struct log_entry *entry)
{
    struct dossier *best = NULL;
    enum bond strongest = BOND_NONE;

    for (struct dossier *dossier = docket->open; dossier < docket->open + docket->count; dossier++) {
        enum bond bond = casualty ? joining_casualty(dossier->incident, casualty)
                                  : joining_entry(dossier->incident, entry);
        if (bond != BOND_SELF && clock_now() - dossier->touched > OPEN_FOR)
            continue;
        if (bond > strongest || (best && bond == strongest && matters_less(best, dossier))) {
            best = dossier;
            strongest = bond;
        }
    }
    return best;
}

/* Peers that went down while the cause's evidence was being gathered may each have begun a dossier. */
static struct dossier *absorb_latent(struct docket *docket, struct dossier *dossier)
{
    for (size_t i = docket->count; i-- > 0;) {
        struct dossier *other = &docket->open[i];
        const struct casualty *first = incident_first(other->incident);
        if (other == dossier || other->standing != STANDING_LATENT || !first ||
            !joining_casualty(dossier->incident, first))
            continue;
        while (other->incident->count)
            incident_add(dossier->incident, other->incident->casualties[--other->incident->count]);
        if (dossier == &docket->open[docket->count - 1])
            dossier = other;
        close_dossier(docket, other);
    }
    return dossier;
}

void docket_file(struct docket *docket, const struct casualty *casualty)
{
    struct casualty *copy = casualty_copy(casualty);

    if (!copy) {
        log_line("out of memory for an incident of pid %u", casualty->who.pid);
        return;
    }
    pthread_mutex_lock(&docket->lock);
    struct dossier *dossier = find_dossier(docket, casualty, NULL);
    if (dossier || (dossier = open_dossier(docket))) {
        incident_add(dossier->incident, copy);
        save(docket, absorb_latent(docket, dossier));
    } else {
        casualty_free(copy);
    }
    pthread_mutex_unlock(&docket->lock);
}

static void add_entry(struct docket *docket, struct dossier *dossier, const struct log_entry *entry)
{
    if (!excerpt_add(&dossier->incident->log, entry))
        return;
    logbook_add_context(docket->logbook, entry->time, &dossier->incident->log);
    save(docket, absorb_latent(docket, dossier));
}

/* Jobs that failed before their device's line came have been announced apart, so each keeps its incident. */
static void revise_explained(struct docket *docket, const struct log_entry *entry)
{
    /* Downwards, since a dossier that is absorbed gives its place to the last. */
    for (size_t i = docket->count; i-- > 0;)
        if (i < docket->count && joining_entry(docket->open[i].incident, entry) == BOND_JOB)
            add_entry(docket, &docket->open[i], entry);
}

void docket_file_entry(struct docket *docket, const struct log_entry *entry)
{
    pthread_mutex_lock(&docket->lock);
    struct dossier *dossier = find_dossier(docket, NULL, entry);
    if (!dossier && entry->xid->role >= XID_NOTICE)
        dossier = open_dossier(docket);
    if (dossier)
        add_entry(docket, dossier, entry);
    revise_explained(docket, entry);
    pthread_mutex_unlock(&docket->lock);
}

void docket_tidy(struct docket *docket)
{
    if (pthread_mutex_trylock(&docket->lock))
        return;
    for (size_t i = docket->count; i-- > 0;)
        if (clock_now() - docket->open[i].touched > OPEN_FOR && !is_awaited(&docket->open[i]))
            close_dossier(docket, &docket->open[i]);
    pthread_mutex_unlock(&docket->lock);
}
