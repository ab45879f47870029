#include "cli/list_filter.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "detect/finding.h"
#include "store/json.h"

#define SHORTEST_CONTAINER_ID 6

/* A date, or a date and a time as the lists and the JSON show them. Zero for anything else. */
static uint64_t read_time(const char *text)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);

    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':' && (rest = strptime(rest + 1, "%S", &parts)) && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest)
        rest = strcmp(rest, " UTC") == 0 ? "" : strptime(rest, "%z", &zone);
    if (!rest || *rest || parts.tm_year < 71 || parts.tm_year > 300)
        return 0;
    return (timegm(&parts) - zone.tm_gmtoff) * SECOND;
}

int list_filter_set_since(void *field, const char *value, struct error *error)
{
    uint64_t now = clock_to_wall(clock_now()), span;
    uint64_t *since = field;

    *since = text_to_duration(value, &span) ? read_time(value) : span < now ? now - span : 1;
    return *since ? 0
                  : error_set(error, EINVAL,
                              "\"%s\" is no duration such as 30m or 2d, and no time such as 2025-01-31T08:00",
                              value);
}

static bool has_item(const char *list, const char *item)
{
    for (size_t length; *(list += strspn(list, ", ")); list += length)
        if ((length = strcspn(list, ", ")) == strlen(item) && strncasecmp(list, item, length) == 0)
            return true;
    return false;
}

int list_filter_set_kinds(void *field, const char *value, struct error *error)
{
    AUTO_FREE char *items = strdup(value);
    char known[256] = EXIT_RECORD_KIND;

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        if (!has_item(known, finding_kind_name(kind)))
            snprintf(known + strlen(known), sizeof(known) - strlen(known), ", %s", finding_kind_name(kind));
    for (char *rest = items, *item; (item = strsep(&rest, ", "));)
        if (*item && !has_item(known, item))
            return error_set(error, EINVAL, "\"%.40s\" is none of %s", item, known);
    *(const char **)field = value;
    return 0;
}

bool list_filter_is_set(const struct list_filter *filter)
{
    return filter->since || filter->kinds || filter->job;
}

static bool is_of_job(const cJSON *process, const char *job)
{
    static const char *const names[] = {"job",      "slurm_job",      "slurm_sluid", "pod",
                                        "workload", "container_name", "name"};
    char full_pod[320];

    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(json_text(process, names[i]), job) == 0)
            return true;
    snprintf(full_pod, sizeof(full_pod), "%s/%s", json_text(process, "namespace"), json_text(process, "pod"));
    return strcmp(full_pod, job) == 0 || strcmp(text_basename(json_text(process, "workload")), job) == 0 ||
           (strlen(job) >= SHORTEST_CONTAINER_ID && text_starts(json_text(process, "container"), job));
}

bool list_filter_accepts(const struct list_filter *filter, const cJSON *document)
{
    bool has_job = !filter->job || is_of_job(json_member(document, "process"), filter->job);
    const cJSON *process;

    cJSON_ArrayForEach (process, json_member(document, "processes"))
        has_job = has_job || is_of_job(process, filter->job);
    return has_job && json_time(document, "time") >= filter->since &&
           (!filter->kinds || has_item(filter->kinds, json_text(document, "kind")));
}
