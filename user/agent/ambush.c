#include "agent/ambush.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

struct ambush {
    struct escalator *escalator;
    struct target target; /* of its own, since the watch's changes */
    struct custody custody;
    uint64_t until;
    int cancel;
    pthread_t thread;
    bool is_over;
    struct catch catch;
};

static void *lie_in_wait(void *argument)
{
    struct ambush *ambush = argument;

    escalator_stake_out(ambush->escalator, &ambush->target, &ambush->custody, ambush->until, ambush->cancel,
                        &ambush->catch);
    __atomic_store_n(&ambush->is_over, true, __ATOMIC_RELEASE);
    return NULL;
}

static void ambush_free(struct ambush *ambush)
{
    target_close(&ambush->target);
    close_fd(&ambush->cancel);
    free(ambush);
}

struct ambush *ambush_start(struct subject *subject, const struct custody *custody)
{
    struct escalator *escalator = subject->services->escalator;
    uint64_t until = custody->armed ? escalator_take_repeat(escalator, &subject->target, custody) : 0;
    struct ambush *ambush = until ? calloc(1, sizeof(*ambush)) : NULL;
    char span[24];

    if (!ambush)
        return NULL;
    *ambush = (struct ambush){
        .escalator = escalator, .custody = *custody, .until = until, .cancel = eventfd(0, EFD_CLOEXEC)};
    target_init(&ambush->target, &subject->target.who);
    ambush->target.python = subject->target.python;
    if (ambush->cancel < 0 || target_open(&ambush->target) ||
        pthread_create(&ambush->thread, NULL, lie_in_wait, ambush)) {
        ambush_free(ambush);
        return NULL;
    }
    log_line("attaching cuda-gdb to pid %u for %s at most, because its workload has faulted",
             subject->target.who.pid, text_from_duration(span, sizeof(span), until - clock_now()));
    history_note(&subject->history, clock_now(), "cuda-gdb was started ahead of time");
    return ambush;
}

bool ambush_is_over(const struct ambush *ambush)
{
    return __atomic_load_n(&ambush->is_over, __ATOMIC_ACQUIRE);
}

void ambush_finish(struct ambush *ambush, struct catch *catch)
{
    eventfd_write(ambush->cancel, 1);
    pthread_join(ambush->thread, NULL);
    *catch = ambush->catch;
    ambush_free(ambush);
}
