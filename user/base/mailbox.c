#include "base/mailbox.h"

#include "base/error.h"

#define THREAD_STACK (1 << 20)

void mailbox_init(struct mailbox *mailbox, mailbox_reader *read, void *context, unsigned *busy)
{
    *mailbox = (struct mailbox){.read = read, .context = context};
    mailbox->busy = busy;
    pthread_mutex_init(&mailbox->lock, NULL);
}

static struct letter *take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);

    struct letter *letter = mailbox->first;

    if (letter) {
        mailbox->first = letter->next;
        mailbox->count--;
    }
    mailbox->has_thread = letter != NULL;
    pthread_mutex_unlock(&mailbox->lock);
    return letter;
}

static void *work(void *argument)
{
    struct mailbox *mailbox = argument;
    unsigned *busy = mailbox->busy;

    for (struct letter *letter; (letter = take(mailbox)) && mailbox->read(mailbox->context, letter);)
        continue;
    __atomic_sub_fetch(busy, 1, __ATOMIC_RELEASE);
    return NULL;
}

static bool start_thread(struct mailbox *mailbox)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    __atomic_add_fetch(mailbox->busy, 1, __ATOMIC_RELAXED);

    bool started = pthread_create(&thread, &attributes, work, mailbox) == 0;

    pthread_attr_destroy(&attributes);
    if (!started) {
        __atomic_sub_fetch(mailbox->busy, 1, __ATOMIC_RELAXED);
        log_line("cannot start a thread; some work waits for the next event");
    }
    return started;
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
    letter->next = NULL;
    pthread_mutex_lock(&mailbox->lock);
    *(mailbox->first ? &mailbox->last->next : &mailbox->first) = letter;
    mailbox->last = letter;
    mailbox->count++;
    if (!mailbox->has_thread)
        mailbox->has_thread = start_thread(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
}

size_t mailbox_backlog(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);

    size_t count = mailbox->count;

    pthread_mutex_unlock(&mailbox->lock);
    return count;
}
