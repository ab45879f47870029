#include "report/timeline.h"

#include <stdio.h>

#include "base/cleanup.h"

struct line {
    struct note note;
    const struct casualty *casualty; /* NULL for the kernel's */
};

struct excerpt timeline_log(const struct incident *incident)
{
    struct excerpt all = incident->log;

    for (size_t i = 0; i < incident->count; i++)
        for (size_t j = 0; j < incident->casualties[i]->log.count; j++)
            excerpt_add(&all, &incident->casualties[i]->log.entries[j]);
    return all;
}

static struct line line_of_entry(const struct log_entry *entry)
{
    struct line line = {.note = {.time = entry->time, .is_sign = entry->xid->role != XID_AFTERMATH}};
    char name[24];

    log_entry_name(name, sizeof(name), entry);
    if (entry->has_address)
        snprintf(line.note.text, sizeof(line.note.text), "%s on %s: %s at 0x%llx", name, entry->device,
                 entry->is_write ? "write" : "read", (unsigned long long)entry->address);
    else
        snprintf(line.note.text, sizeof(line.note.text), "%s on %s: %s", name, entry->device,
                 entry->xid->meaning);
    return line;
}

static int by_time(const void *a, const void *b)
{
    uint64_t first = ((const struct line *)a)->note.time;
    uint64_t second = ((const struct line *)b)->note.time;

    return (first > second) - (first < second);
}

static void add_line(cJSON *timeline, const struct incident *incident, const struct line *line)
{
    bool is_causes = line->note.is_sign && (!line->casualty || line->casualty == incident_first(incident));
    cJSON *item = json_append_object(timeline);
    char name[48];

    json_add_milliseconds(item, "offset_ms", incident_time(incident), line->note.time);
    if (line->casualty)
        json_add_integer(item, "pid", line->casualty->who.pid);
    json_add_text(item, "who", line->casualty ? casualty_name(name, sizeof(name), line->casualty) : "kernel");
    json_add_text(item, "text", line->note.text);
    if (line->note.time > incident_time(incident) && !is_causes && !incident_recovered_at(incident))
        cJSON_AddTrueToObject(item, "consequence");
}

void timeline_add(cJSON *root, const struct incident *incident)
{
    struct excerpt log = timeline_log(incident);
    AUTO_FREE struct line *lines = calloc(log.count + incident->count * MAX_NOTES + 1, sizeof(*lines));
    cJSON *timeline = cJSON_AddArrayToObject(root, "timeline");
    size_t count = 0;

    if (!lines)
        return;
    for (size_t i = 0; i < log.count; i++)
        lines[count++] = line_of_entry(&log.entries[i]);
    for (size_t i = 0; i < incident->count; i++)
        for (size_t j = 0; j < incident->casualties[i]->history.note_count; j++)
            lines[count++] =
                (struct line){incident->casualties[i]->history.notes[j], incident->casualties[i]};
    qsort(lines, count, sizeof(*lines), by_time);
    /* A process that hung and then faulted is two casualties with one history. */
    for (size_t i = 0; i < count; i++)
        if (!i || lines[i].note.time != lines[i - 1].note.time || !lines[i].casualty ||
            !lines[i - 1].casualty || lines[i].casualty->who.pid != lines[i - 1].casualty->who.pid)
            add_line(timeline, incident, &lines[i]);
}
