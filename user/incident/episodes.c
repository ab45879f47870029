#include "incident/episodes.h"

#include <stdlib.h>
#include <string.h>

#define LOOK_BACK 32 /* episodes: the GPUs of a node log in turns */
#define NEARBY_LINES 100

static uint32_t pid_of(const struct excerpt *log)
{
    for (size_t i = 0; i < log->count; i++)
        if (log->entries[i].pid)
            return log->entries[i].pid;
    return 0;
}

static bool continues(const struct excerpt *log, const struct log_entry *entry)
{
    const struct log_entry *cause = excerpt_weightiest(log);
    enum xid_role role = entry->xid->role;
    bool is_near = entry->time - log->entries[log->count - 1].time < NEARBY_LINES;

    /* A link's errors are logged under the address of the port above it. */
    if (cause->source == LOG_AER && (entry->source == LOG_AER || role == XID_DEVICE))
        return is_near;
    if (strcmp(cause->device, entry->device) != 0)
        return false;
    if (cause->xid->role == XID_DEVICE)
        return cause->code == entry->code ||
               (is_near && (role != XID_DEVICE || entry->after || !entry->pid || entry->pid == pid_of(log)));
    if (role >= XID_NOTICE)
        return cause->code == entry->code || (is_near && cause->xid->role == XID_CONTEXT);
    if (cause->xid->role != XID_PROCESS)
        return role != XID_PROCESS && (is_near || cause->code == entry->code);
    /* A line that names a process closes the nameless ones before it. */
    return is_near && (!pid_of(log) || entry->pid == pid_of(log));
}

bool episodes_add(struct episodes *episodes, const struct log_entry *entry)
{
    struct episode *episode = NULL;

    for (size_t back = 1; back <= episodes->count && back <= LOOK_BACK && !episode; back++) {
        struct episode *earlier = &episodes->items[episodes->count - back];
        if (continues(&earlier->log, entry))
            episode = earlier;
        else if (strcmp(excerpt_weightiest(&earlier->log)->device, entry->device) == 0)
            break;
    }
    if (episodes->lines_omitted || (!episode && episodes->count == MAX_EPISODES)) {
        episodes->lines_omitted++;
        return true;
    }
    if (!episode) {
        struct episode *more = reallocarray(episodes->items, episodes->count + 1, sizeof(*more));
        if (!more)
            return false;
        episodes->items = more;
        episode = &more[episodes->count++];
        *episode = (struct episode){0};
    }
    episode->lines++;
    excerpt_add(&episode->log, entry);
    return true;
}

void episodes_free(struct episodes *episodes)
{
    free(episodes->items);
    *episodes = (struct episodes){0};
}
