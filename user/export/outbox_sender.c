#include "export/outbox_sender.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/outbox.h"

/* A message waits this long, so that most revisions of an incident replace it before it is sent. */
#define REVISION_DELAY SECOND
/* An empty outbox is checked this often, because another agent may have left messages in it. */
#define IDLE_POLL (5 * SECOND)
/* The pause between messages, so that a crash loop cannot flood the receiver. */
#define MESSAGE_INTERVAL (100 * MILLISECOND)
#define STOP_TIMEOUT (2 * SECOND)

struct outbox_sender {
    struct outbox_sender_options options;
    char name[48];
    struct outbox *outbox;
    struct http *http;
    struct worker worker;
    struct outbox_sender_counts counts;
    unsigned failures; /* in a row */
    uint64_t not_before;
};

static void count(uint64_t *counter, uint64_t more)
{
    __atomic_add_fetch(counter, more, __ATOMIC_RELAXED);
}

/* Other messages may still get through after these, as when one namespace is over its quota. */
static bool may_concern_one_message(const struct http_answer *answer)
{
    return answer->status == 403 || answer->status == 500;
}

/* Returns how long to wait before the next attempt. */
static uint64_t deliver(struct outbox_sender *sender, struct outbox_message *entry)
{
    AUTO_JSON cJSON *message = outbox_take(sender->outbox, entry);
    struct error error = {"its file is damaged"};
    struct http_answer answer = {0};

    if (!message && entry->serial)
        return 0;

    int result = message
                     ? sender->options.send(sender->options.context, sender->http, message, &answer, &error)
                     : -EBADMSG;

    if (result && result != -EBADMSG) {
        count(&sender->counts.failures, 1);
        if (!sender->failures)
            log_line("%s: cannot deliver, so messages wait: %s", sender->name, error.text);
        if (may_concern_one_message(&answer))
            outbox_defer(sender->outbox, entry);
        return http_back_off(sender->failures++, &answer);
    }
    if (result)
        log_line("%s: gave up on %s: %s", sender->name, entry->name, error.text);
    else if (sender->failures)
        log_line("%s: delivering again", sender->name);
    sender->failures = 0;
    outbox_remove(sender->outbox, entry);
    count(result ? &sender->counts.dropped : &sender->counts.delivered, 1);
    return MESSAGE_INTERVAL;
}

/* Sends the oldest message if it is due. Returns when to call again, or zero if a stopping sender is done. */
static uint64_t send_next(struct outbox_sender *sender, bool is_stopping)
{
    uint64_t not_before = __atomic_load_n(&sender->not_before, __ATOMIC_RELAXED);
    bool has_lock = outbox_lock(sender->outbox);
    struct outbox_message oldest;
    size_t pending = outbox_measure(sender->outbox, &oldest);
    uint64_t next = clock_now() + IDLE_POLL;

    __atomic_store_n(&sender->counts.pending, pending, __ATOMIC_RELAXED);
    if (!pending || !has_lock) {
        next = is_stopping ? 0 : pending ? clock_now() + REVISION_DELAY : next;
    } else if (clock_now() < not_before) {
        next = is_stopping && sender->failures ? 0 : not_before;
    } else if (oldest.age < REVISION_DELAY && !is_stopping) {
        next = clock_now() + REVISION_DELAY - oldest.age;
    } else {
        uint64_t wait = deliver(sender, &oldest);
        next = clock_now();
        __atomic_store_n(&sender->not_before, next + wait, __ATOMIC_RELAXED);
    }
    outbox_unlock(sender->outbox);
    return next;
}

static void *work(void *context)
{
    struct outbox_sender *sender = context;

    while (worker_wait(&sender->worker, send_next(sender, false)))
        continue;
    for (uint64_t next; clock_now() < worker_deadline(&sender->worker) && (next = send_next(sender, true));)
        clock_sleep(clock_poll_timeout(next) * MILLISECOND);
    return NULL;
}

int outbox_sender_new(const struct outbox_sender_options *options, struct outbox_sender **sender,
                      struct error *error)
{
    struct outbox_sender *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->options = *options;
    TEXT_COPY(made->name, options->name);

    int result = outbox_open(options->state_dir, options->name, &made->outbox, error)
                     ?: http_new(&made->worker, &made->http, error);
    if (!result && (result = worker_start(&made->worker, work, made)))
        error_format(error, "cannot start a thread");
    if (result)
        outbox_sender_free(made);
    else
        *sender = made;
    return result;
}

void outbox_sender_stop(struct outbox_sender *sender)
{
    if (sender)
        worker_stop(&sender->worker, STOP_TIMEOUT);
}

void outbox_sender_free(struct outbox_sender *sender)
{
    if (!sender)
        return;
    outbox_sender_stop(sender);
    worker_finish(&sender->worker);
    http_free(sender->http);
    outbox_close(sender->outbox);
    free(sender);
}

bool outbox_sender_post(struct outbox_sender *sender, const char *key, const cJSON *message)
{
    struct error error;
    int result = outbox_put(sender->outbox, key, message, &error);

    if (result)
        log_line("%s: a message is lost: %s", sender->name,
                 result > 0 ? "the oldest made room in the outbox" : error.text);
    count(&sender->counts.dropped, result != 0);
    worker_wake(&sender->worker);
    return result >= 0;
}

void outbox_sender_retry(struct outbox_sender *sender)
{
    __atomic_store_n(&sender->not_before, 0, __ATOMIC_RELAXED);
    worker_wake(&sender->worker);
}

struct outbox_sender_counts outbox_sender_count(const struct outbox_sender *sender)
{
    const struct outbox_sender_counts *counts = &sender->counts;

    return (struct outbox_sender_counts){
        .pending = __atomic_load_n(&counts->pending, __ATOMIC_RELAXED),
        .delivered = __atomic_load_n(&counts->delivered, __ATOMIC_RELAXED),
        .failures = __atomic_load_n(&counts->failures, __ATOMIC_RELAXED),
        .dropped = __atomic_load_n(&counts->dropped, __ATOMIC_RELAXED),
    };
}
