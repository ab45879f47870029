#include "format/enclosure.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/table.h"

#define MAX_THREADS 65536
#define MAX_DEPTH 4096
#define MAX_FRAMES 64
#define OPEN_ENDED UINT64_MAX

struct span {
    uint64_t end;
    uint32_t name;
    uint32_t stack; /* of this span and those around it, once an allocation has asked */
};

struct thread {
    struct thread_key {
        uint32_t pid, tid;
    } key;
    struct array calls, operators;
};

struct enclosure {
    struct lexicon *texts;
    struct table *threads;
    struct thread *last;
};

struct enclosure *enclosure_new(struct lexicon *texts)
{
    struct enclosure *enclosure = calloc(1, sizeof(*enclosure));

    if (enclosure) {
        enclosure->texts = texts;
        enclosure->threads = table_new(sizeof(struct thread_key), sizeof(struct thread));
    }
    return enclosure;
}

static void free_thread(void *context, void *item)
{
    struct thread *thread = item;

    free(thread->calls.items);
    free(thread->operators.items);
}

void enclosure_free(struct enclosure *enclosure)
{
    if (!enclosure)
        return;
    table_visit(enclosure->threads, free_thread, NULL);
    table_free(enclosure->threads);
    free(enclosure);
}

/* Drops the spans that end before the time, and gives the innermost of the rest. */
static struct span *reach(struct array *open, uint64_t time)
{
    struct span *spans = open->items;

    while (open->count && spans[open->count - 1].end < time)
        open->count--;
    return open->count ? &spans[open->count - 1] : NULL;
}

static void push(struct array *open, uint64_t end, uint32_t name)
{
    reach(open, end);

    struct span *span = array_append(open, sizeof(*span), MAX_DEPTH);
    if (span)
        *span = (struct span){.end = end, .name = name};
}

/* A built-in method's name ends in its object's address, which would make every stack a new one. */
static size_t lasting_length(const char *name)
{
    const char *address = *name == '<' ? strstr(name, " at 0x") : NULL;

    return address ? (size_t)(address - name) : strlen(name);
}

static uint32_t stack_at(struct enclosure *enclosure, struct array *open, uint64_t time)
{
    struct span *innermost = reach(open, time);
    char text[LEXICON_MAX_TEXT];
    size_t used = 0;

    if (!innermost || innermost->stack)
        return innermost ? innermost->stack : 0;
    for (size_t depth = 0; depth < open->count && depth < MAX_FRAMES; depth++) {
        const char *name = lexicon_text(enclosure->texts, (innermost - depth)->name);
        size_t length = lasting_length(name);

        if (used + length + 2 > sizeof(text))
            break;
        memcpy(text + used, name, length);
        used += length;
        if (name[length])
            text[used++] = '>';
        text[used++] = '\n';
    }
    return innermost->stack = lexicon_add_lines(enclosure->texts, text, used);
}

static struct thread *find_thread(struct enclosure *enclosure, const struct memory_event *event)
{
    struct thread_key key = {event->pid, event->tid};

    if (enclosure->last && enclosure->last->key.pid == key.pid && enclosure->last->key.tid == key.tid)
        return enclosure->last;
    return enclosure->last = table_count(enclosure->threads) < MAX_THREADS
                                 ? table_obtain(enclosure->threads, &key)
                                 : table_find(enclosure->threads, &key);
}

void enclosure_observe(struct enclosure *enclosure, struct profile_entry *entry)
{
    struct memory_event *event = &entry->event;
    struct thread *thread = find_thread(enclosure, event);

    if (!thread)
        return;
    if (event->kind == MEMORY_CALL)
        push(&thread->calls, event->time + event->size, entry->name);
    else if (event->kind == MEMORY_OP_SPAN && event->pool != POOL_DRIVER)
        push(&thread->operators, event->time + event->size, entry->name);
    else if (event->kind == MEMORY_OP_START)
        push(&thread->operators, OPEN_ENDED, entry->name);
    else if (event->kind == MEMORY_OP_END)
        thread->operators.count -= thread->operators.count > 0;
    else if (event->kind == MEMORY_MALLOC)
        event->site =
            SITE_OF(SITE_PYTHON(event->site) ?: stack_at(enclosure, &thread->calls, event->time),
                    SITE_NATIVE(event->site) ?: stack_at(enclosure, &thread->operators, event->time));
}
