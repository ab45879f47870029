/* Tells the tail of stderr what the process is going through: signs of trouble, forks, and its exit. */
#include "base/clock.h"
#include "monitor/collector.h"
#include "monitor/message.h"

/* A sign that has led to nothing for this long is forgotten. */
#define TROUBLE_TIME MINUTE
/* Closing a link keeps the kernel's uprobe locks for a while, so a process that keeps forking is paced. */
#define FORK_PERIOD (2 * SECOND)

struct stderr_check {
    uint64_t certain_until, possible_until, failed_alloc_until;
    bool has_forked;
    uint64_t forks_not_before;
};

static enum stderr_trouble judge_trouble(const struct stderr_check *check, const struct collector *collector)
{
    const struct process_state *state = &collector->process->state;
    uint64_t now = clock_now();

    if (now < check->certain_until || state->faulted)
        return TROUBLE_CERTAIN;
    if (now < check->possible_until || collector->stalled ||
        (now < check->failed_alloc_until && state->failed_alloc.is_unresolved))
        return TROUBLE_POSSIBLE;
    return TROUBLE_NONE;
}

static void update_trouble(const struct stderr_check *check, struct collector *collector)
{
    struct process *process = collector->process;
    struct stderr_tail *tail = &process->stderr_tail;
    enum stderr_trouble trouble = judge_trouble(check, collector);

    if (trouble == tail->trouble)
        return;
    tail->trouble = trouble;
    stderr_tail_update(tail, process->services, &process->target);
    /* Words from around a sign that came to nothing must not pass for the last ones, hours later. */
    if (trouble == TROUBLE_NONE && tail->is_lean && !collector->failure)
        stderr_tail_forget(tail, process->services);
}

static void free_children(struct stderr_check *check, struct process *process)
{
    if (clock_now() < check->forks_not_before)
        return;
    check->has_forked = false;
    if (stderr_tail_free_children(&process->stderr_tail, process->services, &process->target))
        check->forks_not_before = clock_now() + FORK_PERIOD;
}

static void on_event(void *state, struct collector *collector, struct process_event *event)
{
    struct stderr_check *check = state;
    struct process *process = collector->process;
    uint64_t until = event->header.time_ns + TROUBLE_TIME;

    /* Unwinding its stack can take longer than the process and its container have left. */
    if (event_is_anomaly(event->header.kind))
        stderr_source_keep_log(&process->stderr_tail.source, process->services);
    switch (event->header.kind) {
    case EVENT_FAULT:
    case EVENT_INIT_FAILED:
    case EVENT_MISMATCH:
    case EVENT_WATCHDOG:
        check->certain_until = until;
        return update_trouble(check, collector);
    case EVENT_ERROR_NAMED:
    case EVENT_SIGNAL_HANDLED:
        check->possible_until = until;
        return update_trouble(check, collector);
    case EVENT_ALLOC_FAILED:
        /* An allocator that is refused frees its cache and tries again, which may have worked by now. */
        process_refresh(process);
        check->failed_alloc_until = until;
        update_trouble(check, collector);
        process->state = event->state;
        return;
    case EVENT_FORKED:
        check->has_forked = true;
        return free_children(check, process);
    case EVENT_EXIT:
        if (event->header.code || collector->failure || collector->stalled)
            stderr_source_note_exit(&process->stderr_tail.source, process->services, event->header.time_ns);
        return;
    default:
        return;
    }
}

static void on_message(void *state, struct collector *collector, const struct message *message)
{
    struct stderr_check *check = state;

    if (message->kind == MESSAGE_STALL && message->stall.job.state != STALL_NONE) {
        check->possible_until = clock_now() + TROUBLE_TIME;
        update_trouble(check, collector);
    } else if (message->kind == MESSAGE_ACTIVITY) {
        /* The event of a fork may have been lost. */
        free_children(check, collector->process);
    }
}

static void catch_up(void *state, struct collector *collector)
{
    struct process *process = collector->process;

    if (collector->failure && stderr_source_catch_up(&process->stderr_tail.source, process->services))
        collector_submit(collector, collector->failure);
}

static bool awaits_calm(const struct process *process)
{
    return process->stderr_tail.is_lean && process->stderr_tail.trouble && !process->has_ended;
}

static void on_poll(void *state, struct collector *collector)
{
    struct stderr_check *check = state;
    struct process *process = collector->process;

    if (check->has_forked)
        free_children(check, process);
    if (awaits_calm(process) && process_refresh(process))
        update_trouble(check, collector);
    catch_up(state, collector);
}

static bool wants_poll(void *state, struct collector *collector)
{
    const struct process *process = collector->process;

    return ((struct stderr_check *)state)->has_forked || awaits_calm(process) ||
           (collector->failure && stderr_source_is_behind(&process->stderr_tail.source));
}

const struct check check_stderr = {
    .state_size = sizeof(struct stderr_check),
    .on_event = on_event,
    .on_message = on_message,
    .on_poll = on_poll,
    .wants_poll = wants_poll,
    .on_end = catch_up,
};
