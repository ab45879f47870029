#include "fleet/courier.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "fleet/outbox.h"

/* Most of an incident's revisions come within this, and then make one message. */
#define SETTLING SECOND
/* Another agent may have left messages. */
#define IDLE_LOOK (5 * SECOND)
/* So that no crash loop becomes a flood. */
#define PACE (100 * MILLISECOND)
#define LAST_CALL (2 * SECOND)

struct courier {
    struct courier_options options;
    char name[48];
    struct outbox *outbox;
    struct http *http;
    struct worker worker;
    struct courier_counts counts;
    unsigned failures; /* in a row */
    uint64_t not_before;
};

static void count(uint64_t *counter, uint64_t more)
{
    __atomic_add_fetch(counter, more, __ATOMIC_RELAXED);
}

/* These may be about the one message, as a namespace's quota is. */
static bool may_be_its_own_fault(const struct http_answer *answer)
{
    return answer->status == 403 || answer->status == 500;
}

/* Returns how long to leave the receiver in peace. */
static uint64_t deliver(struct courier *courier, struct parcel *parcel)
{
    AUTO_JSON cJSON *message = outbox_take(courier->outbox, parcel);
    struct error error = {"its file is damaged"};
    struct http_answer answer = {0};
    int result =
        message ? courier->options.send(courier->options.context, courier->http, message, &answer, &error)
                : -EBADMSG;

    if (result && result != -EBADMSG) {
        count(&courier->counts.failures, 1);
        if (!courier->failures)
            log_line("%s: cannot deliver, so messages wait on disk: %s", courier->name, error.text);
        if (may_be_its_own_fault(&answer))
            outbox_defer(courier->outbox, parcel);
        return http_back_off(courier->failures++, &answer);
    }
    if (result)
        log_line("%s: gave up on %s: %s", courier->name, parcel->name, error.text);
    else if (courier->failures)
        log_line("%s: delivering again", courier->name);
    courier->failures = 0;
    outbox_remove(courier->outbox, parcel);
    count(result ? &courier->counts.dropped : &courier->counts.delivered, 1);
    return PACE;
}

/* Returns when to come back, or zero if there is nothing more to be done before the end. */
static uint64_t make_round(struct courier *courier, bool is_last_call)
{
    uint64_t not_before = __atomic_load_n(&courier->not_before, __ATOMIC_RELAXED);
    bool is_ours = outbox_lock(courier->outbox);
    struct parcel oldest;
    size_t pending = outbox_survey(courier->outbox, &oldest);
    uint64_t next = clock_now() + IDLE_LOOK;

    __atomic_store_n(&courier->counts.pending, pending, __ATOMIC_RELAXED);
    if (!pending || !is_ours) {
        next = is_last_call ? 0 : pending ? clock_now() + SETTLING : next;
    } else if (clock_now() < not_before) {
        next = is_last_call && courier->failures ? 0 : not_before;
    } else if (oldest.age < SETTLING && !is_last_call) {
        next = clock_now() + SETTLING - oldest.age;
    } else {
        uint64_t wait = deliver(courier, &oldest);
        next = clock_now();
        __atomic_store_n(&courier->not_before, next + wait, __ATOMIC_RELAXED);
    }
    outbox_unlock(courier->outbox);
    return next;
}

static void *work(void *context)
{
    struct courier *courier = context;

    while (worker_rest(&courier->worker, make_round(courier, false)))
        continue;
    for (uint64_t next;
         clock_now() < worker_deadline(&courier->worker) && (next = make_round(courier, true));)
        clock_sleep(clock_poll_timeout(next) * MILLISECOND);
    return NULL;
}

int courier_new(const struct courier_options *options, struct courier **courier, struct error *error)
{
    struct courier *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->options = *options;
    TEXT_COPY(made->name, options->name);

    int result = outbox_open(options->state_dir, options->name, &made->outbox, error)
                     ?: http_new(&made->worker, &made->http, error);
    if (!result && (result = worker_start(&made->worker, work, made)))
        error_format(error, "cannot start a thread");
    if (result)
        courier_free(made);
    else
        *courier = made;
    return result;
}

void courier_dismiss(struct courier *courier)
{
    if (courier)
        worker_dismiss(&courier->worker, LAST_CALL);
}

void courier_free(struct courier *courier)
{
    if (!courier)
        return;
    courier_dismiss(courier);
    worker_finish(&courier->worker);
    http_free(courier->http);
    outbox_close(courier->outbox);
    free(courier);
}

bool courier_post(struct courier *courier, const char *key, const cJSON *message)
{
    struct error error;
    int result = outbox_put(courier->outbox, key, message, &error);

    if (result)
        log_line("%s: a message is lost: %s", courier->name,
                 result > 0 ? "the oldest made room in the outbox" : error.text);
    count(&courier->counts.dropped, result != 0);
    worker_wake(&courier->worker);
    return result >= 0;
}

void courier_retry(struct courier *courier)
{
    __atomic_store_n(&courier->not_before, 0, __ATOMIC_RELAXED);
    worker_wake(&courier->worker);
}

struct courier_counts courier_count(const struct courier *courier)
{
    const struct courier_counts *counts = &courier->counts;

    return (struct courier_counts){
        .pending = __atomic_load_n(&counts->pending, __ATOMIC_RELAXED),
        .delivered = __atomic_load_n(&counts->delivered, __ATOMIC_RELAXED),
        .failures = __atomic_load_n(&counts->failures, __ATOMIC_RELAXED),
        .dropped = __atomic_load_n(&counts->dropped, __ATOMIC_RELAXED),
    };
}
