#include "agent/watch.h"

#include <stdlib.h>

#include "agent/coverage.h"
#include "agent/inquiry.h"
#include "base/clock.h"
#include "detect/churn.h"
#include "detect/failure.h"

#define MAX_BACKLOG (2UL * MAX_MAPPINGS)

struct watch {
    struct services *services;
    struct mailbox mailbox;
    unsigned references;
    pthread_mutex_t target_lock; /* held to change the target, and by a forked child to read it */
    struct target target;
    struct watch *origin;
    bool is_open;
    uint64_t ledger; /* of its row in BPF; zero until it has one */
    struct coverage coverage;
    struct failure_detector failure;
    struct churn_detector churn;
    struct inquiry inquiry;
};

static void release(struct watch *watch)
{
    if (watch && __atomic_sub_fetch(&watch->references, 1, __ATOMIC_ACQ_REL) == 0) {
        target_close(&watch->target);
        free(watch);
    }
}

static void open_target(struct watch *watch)
{
    pthread_mutex_lock(&watch->target_lock);
    if (watch->origin) {
        pthread_mutex_lock(&watch->origin->target_lock);
        target_inherit(&watch->target, &watch->origin->target);
        pthread_mutex_unlock(&watch->origin->target_lock);
    }
    if (watch->is_open)
        mappings_read(&watch->target.mappings, watch->target.proc);
    else
        target_open(&watch->target);
    watch->is_open = true;
    pthread_mutex_unlock(&watch->target_lock);
    release(watch->origin);
    watch->origin = NULL;
}

static void end_window(struct watch *watch)
{
    struct kernel *kernel = watch->services->kernel;
    struct process_state state;
    struct finding finding;

    if (kernel_read_process(kernel, watch->target.who.pid, &state) || state.ledger != watch->ledger)
        return;

    enum churn_verdict verdict = churn_judge(&watch->churn, &state.memory, clock_now(), &finding);

    if (verdict == CHURN_SUSPECTED)
        kernel_request_sample(kernel, watch->target.who.pid);
    else if (verdict == CHURN_FOUND)
        inquiry_open(&watch->inquiry, &finding);
}

static void probe(struct watch *watch)
{
    struct services *services = watch->services;
    uint32_t pid = watch->target.who.pid;
    struct process_state state;

    if (!coverage_is_wanted(services, &watch->target.mappings))
        return;
    /* The row comes first, because BPF follows stops and exits only for a process that has one. */
    if (!watch->ledger && target_is_alive(&watch->target) && kernel_add_process(services->kernel, pid) == 0 &&
        kernel_read_process(services->kernel, pid, &state) == 0) {
        watch->ledger = state.ledger;
        escalator_arm(services->escalator, &watch->target, &watch->inquiry.custody);
    }
    coverage_extend(&watch->coverage, services, &watch->target, &watch->inquiry.history);
}

static void observe(struct watch *watch, struct observation *observation)
{
    struct occurrence event = observation->event;
    struct finding finding;

    if (event.kind == EVENT_ALLOC_SAMPLE) {
        churn_keep_sample(&watch->churn, observation);
        return;
    }
    history_note_event(&watch->inquiry.history, &event);
    if (failure_observe(&watch->failure, observation, &finding))
        inquiry_open(&watch->inquiry, &finding);
    inquiry_follow(&watch->inquiry, &event);
}

static void end(struct watch *watch)
{
    struct services *services = watch->services;
    uint32_t pid = watch->target.who.pid;
    struct process_state state;

    escalator_disarm(services->escalator, &watch->target, &watch->inquiry.custody);
    /* A row that was added just as the process exited or ran another program would stay for ever. */
    if (kernel_read_process(services->kernel, pid, &state) == 0 && state.ledger == watch->ledger &&
        !target_is_alive(&watch->target))
        kernel_remove_process(services->kernel, pid);
    inquiry_clear(&watch->inquiry);
    failure_clear(&watch->failure);
    churn_clear(&watch->churn);
    coverage_clear(&watch->coverage, services);
    release(watch->origin);
    release(watch);
}

static bool read_news(void *context, struct letter *letter)
{
    struct watch *watch = context;
    struct news *news = (struct news *)letter;
    enum news_kind kind = news->kind;

    switch (kind) {
    case NEWS_MAPPED:
        pthread_mutex_lock(&watch->target_lock);
        if (mappings_add(&watch->target.mappings, &news->mapping))
            kernel_count_loss(watch->services->kernel, LOSS_MAPPING_RING, 1);
        pthread_mutex_unlock(&watch->target_lock);
        break;
    case NEWS_OBSERVED:
        observe(watch, news->observation);
        news->observation = NULL;
        break;
    case NEWS_OPEN:
        open_target(watch);
        break;
    case NEWS_PROBE:
        probe(watch);
        break;
    case NEWS_WINDOW:
        end_window(watch);
        break;
    case NEWS_REARM:
        if (watch->inquiry.custody.armed)
            escalator_arm(watch->services->escalator, &watch->target, &watch->inquiry.custody);
        break;
    case NEWS_EXECED:
        break;
    case NEWS_END:
        end(watch);
        break;
    }
    news_free(news);
    return kind != NEWS_END;
}

struct watch *watch_new(struct services *services, const struct who *who, struct watch *origin,
                        uint64_t ticket)
{
    struct watch *watch = calloc(1, sizeof(*watch));

    if (!watch)
        return NULL;
    watch->services = services;
    watch->references = 1;
    watch->origin = origin;
    if (origin)
        __atomic_add_fetch(&origin->references, 1, __ATOMIC_RELAXED);
    pthread_mutex_init(&watch->target_lock, NULL);
    target_init(&watch->target, who);
    inquiry_init(&watch->inquiry, services, &watch->target, ticket);
    mailbox_init(&watch->mailbox, read_news, watch, &services->busy);
    return watch;
}

void watch_tell(struct watch *watch, struct news *news)
{
    bool is_vital = news && (news->kind == NEWS_END ||
                             (news->observation && news->observation->event.kind >= EVENT_EXIT));

    if (news && (is_vital || mailbox_backlog(&watch->mailbox) < MAX_BACKLOG)) {
        mailbox_post(&watch->mailbox, &news->letter);
        return;
    }
    kernel_count_loss(watch->services->kernel,
                      news && news->kind == NEWS_MAPPED ? LOSS_MAPPING_RING : LOSS_EVENT_RING, 1);
    news_free(news);
}
