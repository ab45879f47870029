#include "store/correlator.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "incident/fingerprint.h"
#include "incident/matching.h"
#include "store/exit_records.h"
#include "store/save.h"

#define MAX_OPEN 128
/* Long enough for a watchdog to run out, and for the next job to meet the same device. */
#define OPEN_FOR (60 * MINUTE)
/* A member takes some tens of kilobytes. */
#define LONG_BACKLOG 1024
#define RETRY_PERIOD (5 * SECOND)

/* An incident that more evidence can still join. */
struct open_incident {
    struct incident *incident;
    struct saving saving;
    uint64_t touched;
    uint64_t unsaved_since;  /* the number of its first change that is not stored yet; zero for none */
    enum report_state state; /* the highest that it has had */
    uint64_t announced;      /* the fingerprint that was logged */
    unsigned revision;
    uint64_t doubt; /* the line against the node with which it was last stored, as doubt_of() gives it */
};

enum update_kind {
    UPDATE_MEMBER,
    UPDATE_EXIT,
    UPDATE_LINE,
    UPDATE_OLD_LINE,
    UPDATE_OLD_LINES_END,
    UPDATE_NO_RECOVERY_DUE,
    UPDATE_EXPIRY,
};

struct update {
    struct work_item item;
    enum update_kind kind;
    struct member *member;
    struct log_entry entry;
};

struct correlator {
    struct correlator_options options;
    uint64_t started;
    struct work_queue queue;
    bool expiry_is_queued, awaits_reset; /* atomic */
    /* Only the queue's thread uses the fields below. */
    struct device_health health;
    struct exit_records exits;
    uint64_t changes;
    uint64_t retried_at;
    size_t count;
    struct open_incident open[MAX_OPEN];
};

/* A number that changes when another line speaks against the node, or none does any more. */
static uint64_t doubt_of(const struct correlator *correlator, const struct incident *incident)
{
    const struct member *first = incident_first(incident);
    struct health_report report = device_health_report(&correlator->health, first, incident_time(incident));

    if (!first || member_kind(first)->is_warning || !report.has_doubt)
        return 0;
    return text_hash(HASH_START + (uintptr_t)report.doubt.xid, report.doubt.device);
}

static void save(struct correlator *correlator, struct open_incident *open)
{
    const struct correlator_listener *listener = &correlator->options.listener;
    struct incident *incident = open->incident;
    struct verdict verdict;

    open->saving.is_provisional = open->state == REPORT_PROVISIONAL;
    open->saving.is_retry = !open->unsaved_since;

    char *document =
        incident_save(correlator->options.store, incident, &open->saving, &correlator->health, &verdict);

    open->unsaved_since = 0;
    open->doubt = doubt_of(correlator, incident);
    if (open->state == REPORT_PROVISIONAL)
        return free(document);

    bool has_recovered = incident_recovered_at(incident);
    uint64_t fingerprint = fingerprint_of_incident(incident) + has_recovered;
    open->revision += fingerprint != open->announced;
    listener->on_change(listener->context, document, open->revision);
    if (fingerprint == open->announced)
        return;
    log_line("incident %s%s: %s", incident->id,
             has_recovered     ? " has recovered"
             : open->announced ? " revised"
                               : "",
             verdict.summary);
    open->announced = fingerprint;
}

/* In the order of their changes, because an incident's verdict counts the incidents that were stored before
 * it. */
static void save_changed(struct correlator *correlator)
{
    for (;;) {
        struct open_incident *next = NULL;
        for (struct open_incident *open = correlator->open; open < correlator->open + correlator->count;
             open++)
            if (open->unsaved_since && (!next || open->unsaved_since < next->unsaved_since))
                next = open;
        if (!next)
            return;
        save(correlator, next);
    }
}

static void note_change(struct correlator *correlator, struct open_incident *open)
{
    enum report_state state = incident_report_state(open->incident);

    open->touched = clock_now();
    open->state = state > open->state ? state : open->state;
    if (!open->unsaved_since && (state != REPORT_LATENT || open->state == REPORT_REPORTED))
        open->unsaved_since = ++correlator->changes;
}

static void close_incident(struct correlator *correlator, struct open_incident *open)
{
    if (open->unsaved_since)
        save_changed(correlator);
    else if (open->saving.has_failed)
        save(correlator, open);
    incident_free(open->incident);
    *open = correlator->open[--correlator->count];
}

/* A living process will be submitted again, at the latest when it ends. */
static bool is_awaited(const struct open_incident *open)
{
    const struct incident *incident = open->incident;

    for (size_t i = 0; i < incident->count && !incident_recovered_at(incident); i++)
        if (!incident->members[i]->has_ended && !member_kind(incident->members[i])->is_warning)
            return true;
    return false;
}

static bool matters_less(const struct open_incident *a, const struct open_incident *b)
{
    unsigned first = 2 * is_awaited(a) + (a->state == REPORT_REPORTED);
    unsigned second = 2 * is_awaited(b) + (b->state == REPORT_REPORTED);

    return first != second ? first < second : a->touched < b->touched;
}

static bool is_own(void *context, const char *id)
{
    const struct correlator *correlator = context;

    for (size_t i = 0; i < correlator->count; i++)
        if (strcmp(correlator->open[i].incident->id, id) == 0)
            return true;
    return false;
}

static struct open_incident *open_new_incident(struct correlator *correlator)
{
    struct incident *incident = incident_new();
    struct open_incident *least = correlator->open;

    if (!incident) {
        log_line("out of memory for an incident");
        return NULL;
    }
    incident->node = correlator->options.node;
    for (size_t i = 1; i < correlator->count; i++)
        if (matters_less(&correlator->open[i], least))
            least = &correlator->open[i];
    if (correlator->count == MAX_OPEN)
        close_incident(correlator, least);
    correlator->open[correlator->count] = (struct open_incident){
        .incident = incident, .saving.sharing = {clock_to_wall(correlator->started), is_own, correlator}};
    return &correlator->open[correlator->count++];
}

/* Finds the best incident, other than `except`, for the member or else for the entry. */
static struct open_incident *find_incident(struct correlator *correlator, const struct member *member,
                                           const struct log_entry *entry, const struct open_incident *except)
{
    struct open_incident *best = NULL;
    enum match strongest = MATCH_NONE;

    for (struct open_incident *open = correlator->open; open < correlator->open + correlator->count; open++) {
        enum match match =
            member ? match_member(open->incident, member) : match_log_entry(open->incident, entry);
        if (open == except || (match != MATCH_SELF && clock_now() - open->touched > OPEN_FOR))
            continue;
        if (match > strongest || (best && match == strongest && matters_less(best, open))) {
            best = open;
            strongest = match;
        }
    }
    return best;
}

/* Moves the other incident, which has not been reported, into this one. Returns where this one is afterwards.
 */
static struct open_incident *absorb(struct correlator *correlator, struct open_incident *open,
                                    struct open_incident *other)
{
    bool is_last = open == &correlator->open[correlator->count - 1];

    if (other->state == REPORT_PROVISIONAL && correlator->options.store)
        store_remove(correlator->options.store, other->incident->id);
    other->unsaved_since = 0;
    other->saving.has_failed = false;
    incident_merge(open->incident, other->incident);
    close_incident(correlator, other);
    return is_last ? other : open;
}

/* Ranks that went down while the first cause's evidence was being gathered may each have begun a latent
 * incident. */
static struct open_incident *absorb_latent(struct correlator *correlator, struct open_incident *open)
{
    for (size_t i = correlator->count; i-- > 0;) {
        struct open_incident *other = &correlator->open[i];
        const struct member *first = incident_first(other->incident);
        if (other != open && other->state == REPORT_LATENT && first && match_member(open->incident, first))
            open = absorb(correlator, open, other);
    }
    return open;
}

static void add_entry_to(struct correlator *correlator, struct open_incident *open,
                         const struct log_entry *entry)
{
    if (!incident_add_line(open->incident, entry))
        return;
    recent_xids_add_context(correlator->options.recent_xids, entry->time, &open->incident->log);
    note_change(correlator, absorb_latent(correlator, open));
}

/* A job's ranks may have been reported before one of them met a failed device. Their incident then gets the
 * device's lines, as it would have if those had come last. */
static void share_lines(struct correlator *correlator, const struct member *member,
                        const struct open_incident *own)
{
    struct open_incident *all = correlator->open;

    for (const struct open_incident *source = all; source < all + correlator->count; source++) {
        const struct log_excerpt *log = &source->incident->log;

        for (const struct log_entry *entry = log->entries; entry < log->entries + log->count; entry++) {
            if (!log_entry_explains(entry, member))
                continue;
            for (struct open_incident *open = all; open < all + correlator->count; open++)
                if (open != source && open->state == REPORT_REPORTED &&
                    (open == own || match_job(open->incident, member)) &&
                    incident_add_line(open->incident, entry))
                    note_change(correlator, open);
        }
    }
}

static void add_member(struct correlator *correlator, struct member *member)
{
    struct open_incident *open = find_incident(correlator, member, NULL, NULL);

    if ((!open || open->state != REPORT_REPORTED) && !(open && incident_has(open->incident, member)) &&
        member_was_reported(correlator->options.store, member, correlator->started))
        return member_free(member);
    if (!open && !(open = open_new_incident(correlator)))
        return member_free(member);

    /* A provisional stall is an incident of its own. Once confirmed, it may turn out to follow from a peer's
     * failure. */
    bool is_newly_confirmed = member->stall.job.state == STALL_CONFIRMED && open->state != REPORT_REPORTED;
    struct open_incident *cause = is_newly_confirmed ? find_incident(correlator, member, NULL, open) : NULL;
    if (cause && cause->state == REPORT_REPORTED)
        open = absorb(correlator, cause, open);
    share_lines(correlator, member, open);
    incident_add(open->incident, member);
    note_change(correlator, absorb_latent(correlator, open));
}

static void clear_device(struct correlator *correlator, const char *device)
{
    const struct correlator_listener *listener = &correlator->options.listener;

    for (struct open_incident *open = correlator->open; open < correlator->open + correlator->count; open++)
        if (incident_clear_device(open->incident, device))
            note_change(correlator, open);
    /* The listener must get the device's failure before it gets the end of that. */
    save_changed(correlator);
    if (listener->on_reset)
        listener->on_reset(listener->context, device);
}

/* Advice to keep the node must not outlast a line that speaks against it, whichever device that is about. */
static void note_health(struct correlator *correlator, const struct log_entry *entry)
{
    if (!device_health_note(&correlator->health, entry))
        return;
    for (struct open_incident *open = correlator->open; open < correlator->open + correlator->count; open++)
        if (open->state == REPORT_REPORTED && !open->unsaved_since &&
            open->doubt != doubt_of(correlator, open->incident))
            open->unsaved_since = ++correlator->changes;
    if (entry->xid->flags & XID_IS_RECOVERY)
        clear_device(correlator, entry->device);
}

/* A device may have been reset while no agent ran. */
static void end_old_lines(struct correlator *correlator)
{
    const struct device_health *health = &correlator->health;

    for (const struct log_entry *entry = health->entries; entry < health->entries + health->count; entry++)
        if (entry->is_cleared && !device_health_has_failed(health, entry->device))
            clear_device(correlator, entry->device);
}

static void add_entry(struct correlator *correlator, const struct log_entry *entry)
{
    note_health(correlator, entry);
    if (entry->xid->flags & XID_IS_RECOVERY ||
        (!xid_is_reported_alone(entry->xid) && (entry->pid || entry->xid->role != XID_CONTEXT)))
        return;

    struct open_incident *open = find_incident(correlator, NULL, entry, NULL);

    if (!open && xid_is_reported_alone(entry->xid))
        open = open_new_incident(correlator);
    if (open)
        add_entry_to(correlator, open, entry);
    /* Jobs that failed before their device's line came have been announced separately, so each keeps its
     * incident and gets the line. The loop goes down, because the last incident takes the place of one that
     * is absorbed. */
    for (size_t i = correlator->count; i-- > 0;)
        if (i < correlator->count && match_log_entry(correlator->open[i].incident, entry) == MATCH_JOB)
            add_entry_to(correlator, &correlator->open[i], entry);
}

/* The disk may have room again. */
static void retry_saves(struct correlator *correlator)
{
    if (clock_now() - correlator->retried_at < RETRY_PERIOD)
        return;
    correlator->retried_at = clock_now();
    for (struct open_incident *open = correlator->open; open < correlator->open + correlator->count; open++) {
        if (!open->saving.has_failed)
            continue;
        save(correlator, open);
        if (open->saving.has_failed)
            return;
    }
}

static void expire(struct correlator *correlator)
{
    retry_saves(correlator);
    __atomic_store_n(&correlator->expiry_is_queued, false, __ATOMIC_RELAXED);
    for (size_t i = correlator->count; i-- > 0;)
        if (clock_now() - correlator->open[i].touched > OPEN_FOR && !is_awaited(&correlator->open[i]))
            close_incident(correlator, &correlator->open[i]);
}

static void apply(struct correlator *correlator, struct update *update)
{
    const struct log_entry *entry = &update->entry;

    switch (update->kind) {
    case UPDATE_MEMBER:
        return add_member(correlator, update->member);
    case UPDATE_EXIT:
        exit_records_add(&correlator->exits, correlator->options.store, update->member);
        return member_free(update->member);
    case UPDATE_LINE:
        return add_entry(correlator, entry);
    case UPDATE_OLD_LINE:
        device_health_note(&correlator->health, entry);
        return;
    case UPDATE_OLD_LINES_END:
        correlator->health.is_log_readable = true;
        return end_old_lines(correlator);
    case UPDATE_NO_RECOVERY_DUE:
        if (device_health_awaits_reset(&correlator->health, entry->device, entry->time))
            note_health(correlator, entry);
        return;
    case UPDATE_EXPIRY:
        return expire(correlator);
    }
}

/* Applies all the updates that are waiting before it writes, so that many updates of one incident cost one
 * write. */
static bool handle_updates(void *context, struct work_item *item)
{
    struct correlator *correlator = context;
    size_t waiting = work_queue_backlog(&correlator->queue);

    do {
        AUTO_FREE struct update *update = (struct update *)item;
        apply(correlator, update);
    } while (waiting-- && (item = work_queue_take(&correlator->queue)));
    save_changed(correlator);
    exit_records_write(&correlator->exits, correlator->options.store);
    __atomic_store_n(&correlator->awaits_reset,
                     device_health_awaits_reset(&correlator->health, NULL, UINT64_MAX), __ATOMIC_RELAXED);
    return true;
}

struct correlator *correlator_new(const struct correlator_options *options)
{
    struct correlator *correlator = calloc(1, sizeof(*correlator));

    if (correlator) {
        correlator->options = *options;
        correlator->started = clock_now();
        correlator->exits.node = options->node;
        work_queue_init(&correlator->queue, handle_updates, correlator, options->busy);
    }
    return correlator;
}

void correlator_free(struct correlator *correlator)
{
    if (!correlator)
        return;
    work_queue_wait(&correlator->queue, UINT64_MAX);
    while (correlator->count)
        close_incident(correlator, correlator->open);
    free(correlator);
}

static bool post(struct correlator *correlator, const struct update *update)
{
    struct update *copy = malloc(sizeof(*copy));

    if (!copy)
        return false;
    *copy = *update;
    work_queue_post(&correlator->queue, &copy->item);
    return true;
}

static void post_member(struct correlator *correlator, enum update_kind kind, const struct member *member)
{
    struct member *copy = member_copy(member);

    if (copy && post(correlator, &(struct update){.kind = kind, .member = copy}))
        return;
    log_line("out of memory for the evidence of pid %u", member->ids.pid);
    member_free(copy);
}

void correlator_submit(struct correlator *correlator, const struct member *member)
{
    post_member(correlator, UPDATE_MEMBER, member);
}

void correlator_submit_exit(struct correlator *correlator, const struct member *member)
{
    post_member(correlator, UPDATE_EXIT, member);
}

static void post_line(struct correlator *correlator, enum update_kind kind, const struct log_entry *entry)
{
    if (!post(correlator, &(struct update){.kind = kind, .entry = *entry}))
        log_line("out of memory for a line of the kernel log");
}

void correlator_submit_log_entry(struct correlator *correlator, const struct log_entry *entry)
{
    post_line(correlator, UPDATE_LINE, entry);
}

void correlator_submit_old_log_entry(struct correlator *correlator, const struct log_entry *entry)
{
    post_line(correlator, entry ? UPDATE_OLD_LINE : UPDATE_OLD_LINES_END, entry ?: &(struct log_entry){0});
}

bool correlator_awaits_reset(struct correlator *correlator)
{
    return __atomic_load_n(&correlator->awaits_reset, __ATOMIC_RELAXED);
}

void correlator_submit_no_recovery_due(struct correlator *correlator, const char *device, uint64_t asked_at)
{
    struct log_entry entry = {.time = asked_at, .xid = xid_of_recovery_action(0)};

    TEXT_COPY(entry.device, device);
    post_line(correlator, UPDATE_NO_RECOVERY_DUE, &entry);
}

void correlator_expire(struct correlator *correlator)
{
    if (!__atomic_exchange_n(&correlator->expiry_is_queued, true, __ATOMIC_RELAXED) &&
        !post(correlator, &(struct update){.kind = UPDATE_EXPIRY}))
        __atomic_store_n(&correlator->expiry_is_queued, false, __ATOMIC_RELAXED);
}

bool correlator_is_backed_up(struct correlator *correlator)
{
    return work_queue_backlog(&correlator->queue) > LONG_BACKLOG;
}

bool correlator_wait(struct correlator *correlator, uint64_t deadline)
{
    return work_queue_wait(&correlator->queue, deadline);
}
