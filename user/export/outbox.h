/* Messages that wait until they are delivered: on disk, a file each, or in memory if the disk will not take
 * them. A newer message takes the place of one with the same key. Safe beside other threads and agents. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json.h"
#include "export/outbox_message.h"

#define OUTBOX_CAPACITY 2048

struct outbox;

/* Creates outbox/NAME in the state directory. */
int outbox_open(const char *state_dir, const char *name, struct outbox **outbox, struct error *error);
/* Moves what is in memory to the disk, and logs what it cannot. */
void outbox_close(struct outbox *outbox);

/* The key becomes the file's name. Returns how many old messages were dropped to make room. */
int outbox_put(struct outbox *outbox, const char *key, const cJSON *message, struct error *error);

/* Counts the messages, and finds the oldest. */
size_t outbox_measure(struct outbox *outbox, struct outbox_message *oldest);
/* An agent must hold this lock to take, remove or defer a message. False if another agent holds it. */
bool outbox_lock(struct outbox *outbox);
void outbox_unlock(struct outbox *outbox);
/* Reads the message, after renaming its file so that no newer one overwrites it. NULL if the file is damaged,
 * or if a message in memory has just been replaced. */
cJSON *outbox_take(struct outbox *outbox, struct outbox_message *entry);
void outbox_remove(struct outbox *outbox, const struct outbox_message *entry);
/* Moves the message behind all others. */
void outbox_defer(struct outbox *outbox, const struct outbox_message *entry);
