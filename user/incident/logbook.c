#include "incident/logbook.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/devices.h"

#define SAME_FAULT (10 * SECOND)
#define LEAD_UP MINUTE
#define MOST_REPEATS 3

bool excerpt_add(struct excerpt *excerpt, const struct log_entry *entry)
{
    struct log_entry *entries = excerpt->entries;
    size_t lightest = 0;

    for (size_t i = 0; i < excerpt->count; i++) {
        if (entries[i].time == entry->time)
            return false;
        lightest = entries[i].xid->role <= entries[lightest].xid->role ? i : lightest;
    }
    if (excerpt->count == COUNT(excerpt->entries)) {
        if (entries[lightest].xid->role >= entry->xid->role)
            return false;
        memmove(entries + lightest, entries + lightest + 1, (--excerpt->count - lightest) * sizeof(*entry));
    }
    size_t place = excerpt->count++;
    for (; place && entries[place - 1].time > entry->time; place--)
        entries[place] = entries[place - 1];
    entries[place] = *entry;
    return true;
}

static unsigned weight_of(const struct log_entry *entry)
{
    return 2 * entry->xid->role + (entry->source != LOG_AER && !entry->after && entry->code != XID_CONTAINED);
}

const struct log_entry *excerpt_weightiest(const struct excerpt *excerpt)
{
    const struct log_entry *found = NULL;

    for (const struct log_entry *entry = excerpt->entries; entry < excerpt->entries + excerpt->count; entry++)
        if (!found || weight_of(entry) > weight_of(found))
            found = entry;
    return found;
}

void logbook_init(struct logbook *logbook)
{
    pthread_mutex_init(&logbook->lock, NULL);
    logbook->added = 0;
}

static size_t oldest(const struct logbook *logbook)
{
    return logbook->added > COUNT(logbook->entries) ? logbook->added - COUNT(logbook->entries) : 0;
}

static struct log_entry *entry_at(struct logbook *logbook, size_t number)
{
    return &logbook->entries[number % COUNT(logbook->entries)];
}

static bool is_near(uint64_t a, uint64_t b)
{
    return (a > b ? a - b : b - a) < SAME_FAULT;
}

bool logbook_add(struct logbook *logbook, const struct log_entry *entry)
{
    unsigned repeats = 0;

    pthread_mutex_lock(&logbook->lock);
    /* A line that names a process closes the run of nameless ones before it. */
    for (size_t i = oldest(logbook); i < logbook->added; i++) {
        const struct log_entry *earlier = entry_at(logbook, i);
        if (!is_near(earlier->time, entry->time) || strcmp(earlier->device, entry->device) != 0)
            continue;
        if (earlier->xid == entry->xid && earlier->code == entry->code && earlier->pid == entry->pid)
            repeats++;
        else if (earlier->pid && !entry->pid)
            repeats = 0;
    }
    if (repeats < MOST_REPEATS)
        *entry_at(logbook, logbook->added++) = *entry;
    pthread_mutex_unlock(&logbook->lock);
    return repeats < MOST_REPEATS;
}

/* Xid 13 usually names no process, and the 43 or 109 that follows it on that GPU does. */
static uint32_t owner_of(struct logbook *logbook, size_t number)
{
    const struct log_entry *entry = entry_at(logbook, number);

    for (size_t i = number; i < logbook->added; i++) {
        const struct log_entry *later = entry_at(logbook, i);
        if (later->pid && is_near(later->time, entry->time) && strcmp(later->device, entry->device) == 0)
            return later->pid;
        if (entry->xid->role != XID_PROCESS)
            break;
    }
    return 0;
}

void logbook_claim(struct logbook *logbook, const struct claimant *claimant, struct excerpt *excerpt)
{
    pthread_mutex_lock(&logbook->lock);
    for (size_t i = oldest(logbook); i < logbook->added; i++) {
        const struct log_entry *entry = entry_at(logbook, i);
        uint32_t owner = owner_of(logbook, i);
        bool fits = entry->xid->role == XID_PROCESS && claimant->faulted_at &&
                    is_near(entry->time, claimant->faulted_at) &&
                    (!devices_is_pci_name(claimant->device) || strcmp(claimant->device, entry->device) == 0);
        if (entry->time >= claimant->born && (owner ? owner == claimant->host_pid : fits))
            excerpt_add(excerpt, entry);
    }
    pthread_mutex_unlock(&logbook->lock);
}

void logbook_add_context(struct logbook *logbook, uint64_t time, struct excerpt *excerpt)
{
    pthread_mutex_lock(&logbook->lock);
    for (size_t i = oldest(logbook); i < logbook->added; i++) {
        const struct log_entry *entry = entry_at(logbook, i);
        if (entry->xid->role == XID_CONTEXT && !entry->pid && entry->time + LEAD_UP > time)
            excerpt_add(excerpt, entry);
    }
    pthread_mutex_unlock(&logbook->lock);
}
