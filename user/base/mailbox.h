/* Work that may block, done in order and off the event loop. A mailbox has a thread only while it has mail.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* The first member of whatever is posted. */
struct letter {
    struct letter *next;
};

/* Owns the letter. Returns false for the last one, after which the mailbox is not touched again. */
typedef bool mailbox_reader(void *context, struct letter *letter);

struct mailbox {
    mailbox_reader *read;
    void *context;
    unsigned *busy;
    pthread_mutex_t lock;
    struct letter *first, *last;
    size_t count;
    bool has_thread;
};

/* busy counts, atomically, the mailboxes that are at work. */
void mailbox_init(struct mailbox *mailbox, mailbox_reader *read, void *context, unsigned *busy);
void mailbox_post(struct mailbox *mailbox, struct letter *letter);
size_t mailbox_backlog(struct mailbox *mailbox);
