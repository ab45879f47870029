#include "export/outbox_memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static struct kept_message *find(struct outbox_memory *memory, uint64_t serial)
{
    for (size_t i = 0; i < memory->count; i++)
        if (memory->messages[i].serial == serial)
            return &memory->messages[i];
    return NULL;
}

static struct kept_message take_out(struct outbox_memory *memory, struct kept_message *message)
{
    struct kept_message taken = *message;

    memory->count--;
    memmove(message, message + 1, (memory->messages + memory->count - message) * sizeof(*message));
    return taken;
}

static void free_message(struct kept_message message)
{
    free(message.key);
    free(message.text);
}

static void append(struct outbox_memory *memory, struct kept_message message)
{
    message.serial = ++memory->serials;
    message.time = clock_now();
    memory->messages[memory->count++] = message;
}

int outbox_memory_put(struct outbox_memory *memory, const char *key, const char *text)
{
    struct kept_message message = {.key = strdup(key), .text = strdup(text)};

    if (!message.key || !message.text) {
        free_message(message);
        return -ENOMEM;
    }
    pthread_mutex_lock(&memory->lock);

    bool is_full = memory->count == OUTBOX_MEMORY_CAPACITY;

    if (is_full)
        free_message(take_out(memory, memory->messages));
    append(memory, message);
    pthread_mutex_unlock(&memory->lock);
    return is_full;
}

void outbox_memory_forget(struct outbox_memory *memory, const char *key)
{
    pthread_mutex_lock(&memory->lock);
    for (size_t i = memory->count; i-- > 0;)
        if (strcmp(memory->messages[i].key, key) == 0)
            free_message(take_out(memory, &memory->messages[i]));
    pthread_mutex_unlock(&memory->lock);
}

size_t outbox_memory_measure(struct outbox_memory *memory, struct outbox_message *oldest)
{
    pthread_mutex_lock(&memory->lock);

    size_t count = memory->count;

    if (count) {
        TEXT_COPY(oldest->name, memory->messages->key);
        oldest->serial = memory->messages->serial;
        oldest->age = clock_now() - memory->messages->time;
    }
    pthread_mutex_unlock(&memory->lock);
    return count;
}

cJSON *outbox_memory_read(struct outbox_memory *memory, uint64_t serial)
{
    pthread_mutex_lock(&memory->lock);

    const struct kept_message *message = find(memory, serial);
    cJSON *parsed = message ? cJSON_Parse(message->text) : NULL;

    pthread_mutex_unlock(&memory->lock);
    return parsed;
}

void outbox_memory_remove(struct outbox_memory *memory, uint64_t serial)
{
    pthread_mutex_lock(&memory->lock);

    struct kept_message *message = find(memory, serial);

    if (message)
        free_message(take_out(memory, message));
    pthread_mutex_unlock(&memory->lock);
}

void outbox_memory_defer(struct outbox_memory *memory, uint64_t serial)
{
    pthread_mutex_lock(&memory->lock);

    struct kept_message *message = find(memory, serial);

    if (message)
        append(memory, take_out(memory, message));
    pthread_mutex_unlock(&memory->lock);
}
