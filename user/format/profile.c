#include "format/profile.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "base/order.h"

#define RUN_ENTRIES (1 << 17)
#define STEP_PREFIX "ProfilerStep#"

static bool is_span(const struct memory_event *event)
{
    return event->kind == MEMORY_OP_SPAN || event->kind == MEMORY_CALL;
}

/* Of those that begin together, a span comes before what it encloses. */
static int compare_entries(const void *first, const void *second)
{
    const struct profile_entry *a = first, *b = second;

    if (a->event.time != b->event.time)
        return ORDER(a->event.time, b->event.time);

    uint64_t a_reach = is_span(&a->event) ? a->event.size + 1 : 0;
    uint64_t b_reach = is_span(&b->event) ? b->event.size + 1 : 0;
    return ORDER(b_reach, a_reach) ?: ORDER(a->order, b->order);
}

struct profile *profile_new(const char *path)
{
    struct profile *profile = calloc(1, sizeof(*profile));

    if (!profile)
        return NULL;
    profile->path = path;
    profile->texts = lexicon_new();
    profile->entries = sorter_new(sizeof(struct profile_entry), RUN_ENTRIES, compare_entries);
    if (!profile->texts || !profile->entries)
        profile_free(&profile);
    return profile;
}

void profile_free(struct profile **profile)
{
    if (!*profile)
        return;
    lexicon_free((*profile)->texts);
    sorter_free((*profile)->entries);
    free(*profile);
    *profile = NULL;
}

int profile_check(const struct profile *profile, int result, struct error *error)
{
    if (result < 0)
        return error_set(error, -result,
                         "cannot sort the events of %s in %s: %s; set TMPDIR to another folder",
                         profile->path, sorter_folder(), strerror(-result));
    if (lexicon_is_full(profile->texts))
        return error_set(error, E2BIG, "%s has more distinct names and stacks than fit in %llu MiB",
                         profile->path, LEXICON_MAX_BYTES >> 20);
    return 0;
}

static void raise_to(uint64_t *mark, uint64_t time)
{
    if (time > *mark)
        *mark = time;
}

int profile_add(struct profile *profile, const struct profile_entry *entry, struct error *error)
{
    const struct memory_event *event = &entry->event;

    if (profile->total == PROFILE_MAX_EVENTS)
        return error_set(error, E2BIG, "%s has more than %d events", profile->path, PROFILE_MAX_EVENTS);
    if (event->time >= PROFILE_MAX_TIME || (is_span(event) && event->size >= PROFILE_MAX_TIME - event->time))
        return error_set(error, ERANGE, "%s has a time before 1970 or after 2116", profile->path);
    if (!profile->total++ || event->time < profile->first_time)
        profile->first_time = event->time;
    profile->counts[event->kind]++;
    raise_to(&profile->last_time, event->time + (is_span(event) ? event->size : 0));
    if (event->kind != MEMORY_STEP_CLOSE)
        raise_to(&profile->last_start, event->time);
    if (event->kind == MEMORY_MALLOC || event->kind == MEMORY_FREE)
        raise_to(&profile->last_block_time, event->time);
    return profile_check(profile, sorter_add(profile->entries, entry), error);
}

int profile_add_operator(struct profile *profile, struct profile_entry *span, const char *name, size_t length,
                         struct error *error)
{
    size_t prefix = strlen(STEP_PREFIX);
    int64_t step;

    if (length <= prefix || memcmp(name, STEP_PREFIX, prefix) != 0 ||
        !decimal_parse(name + prefix, length - prefix, 0, &step) || step < 0) {
        span->name = lexicon_add(profile->texts, name, length);
        return profile_add(profile, span, error);
    }

    /* One step may end in the microsecond in which the next begins. */
    struct profile_entry open = {.event = span->event, .order = 1};
    open.event.kind = MEMORY_STEP_OPEN;
    open.event.device = DEVICE_UNKNOWN;
    open.event.address = (uint64_t)step;
    open.event.size = (uint64_t)step + 1;

    struct profile_entry close = {.event = open.event};
    close.event.kind = MEMORY_STEP_CLOSE;
    close.event.time += span->event.size ?: 1;
    return profile_add(profile, &open, error) ?: profile_add(profile, &close, error);
}

bool profile_set_amount(struct memory_event *event, int64_t amount)
{
    event->kind = amount < 0 ? MEMORY_FREE : MEMORY_MALLOC;
    event->size = amount < 0 ? -(uint64_t)amount : (uint64_t)amount;
    return event->size < PROFILE_MAX_SIZE;
}

void profile_warn(struct profile *profile, const char *format, ...)
{
    va_list arguments;

    if (profile->warning_count == PROFILE_MAX_WARNINGS)
        return;

    struct error *warning = &profile->warnings[profile->warning_count++];
    va_start(arguments, format);
    vsnprintf(warning->text, sizeof(warning->text), format, arguments);
    va_end(arguments);
}

bool profile_is_memscope(const struct profile *profile)
{
    return profile->format == PROFILE_MEMSCOPE_CSV || profile->format == PROFILE_MEMSCOPE_DATABASE;
}
