/* The messages of an outbox that its disk would not take. Safe on any thread. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "export/outbox_message.h"

#define OUTBOX_MEMORY_CAPACITY 256

struct outbox_memory {
    pthread_mutex_t lock;
    uint64_t serials;
    size_t count;
    struct kept_message {
        char *key, *text;
        uint64_t serial, time;
    } messages[OUTBOX_MEMORY_CAPACITY]; /* the oldest first */
};

/* Copies a message whose key is not kept already. Returns how many old ones made room, or -ENOMEM. */
int outbox_memory_put(struct outbox_memory *memory, const char *key, const char *text);
void outbox_memory_forget(struct outbox_memory *memory, const char *key);
/* Counts the messages, and names the oldest by its key and its serial. */
size_t outbox_memory_measure(struct outbox_memory *memory, struct outbox_message *oldest);
/* The message may have been replaced meanwhile. Then the first returns NULL, and the others do nothing. */
cJSON *outbox_memory_read(struct outbox_memory *memory, uint64_t serial);
void outbox_memory_remove(struct outbox_memory *memory, uint64_t serial);
void outbox_memory_defer(struct outbox_memory *memory, uint64_t serial);
