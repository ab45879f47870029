/* Keeps what a process pays for its probes within --budget. When BPF's meter reports an overrun, the
 * costliest probes are shed, and they return once the budget has covered their cost. A call that stays
 * frequent is thus sampled. */
#include "base/clock.h"
#include "monitor/collector.h"
#include "process/process_marks.h"

#define SHORTEST_SHED (2 * SECOND)
#define LONG_SHED MINUTE
/* Probes that have been back this long without an overrun no longer count as sampled. */
#define RESTORED SECOND

static const struct {
    const char *name;     /* in the incident's list of unwatched times */
    bool is_optional;     /* no failure is missed without them, so they are shed first */
    bool needs_long_runs; /* short samples of them would be useless, so they stay shed for LONG_SHED */
} sheddable[SHED_KINDS + 1] = {
    [GROUP_LOG] = {.name = "functions that fail often"},
    [GROUP_MEMORY] = {.name = "the allocators"},
    [GROUP_SWITCHES] = {.name = "the context switches"},
    [GROUP_HOT] = {.name = "its hottest functions"},
    [GROUP_HOT_LAUNCHES] = {.name = "the launches", .is_optional = true, .needs_long_runs = true},
    [GROUP_TENSORS] = {.is_optional = true},
    [SHED_WRITE] = {.name = "write()", .is_optional = true, .needs_long_runs = true},
    [SHED_MARKS] = {.name = "the marks library", .is_optional = true, .needs_long_runs = true},
};

/* Perf uprobes go on trapping while they are removed, where the meter does not see it. */
struct removal {
    double share;       /* of the process's time that the probes took; the most that was seen */
    uint64_t began;     /* zero once its cost is known */
    uint64_t ends_with; /* that many of the agent's removals; zero until the first poll */
    uint64_t paid_at;   /* when the budget has covered that cost */
};

struct budget {
    bool is_sampling;
    uint64_t restored_at;
    struct removal removals[SHED_KINDS];
};

/* What would have to be shed to stop probing the call; SHED_KINDS if it is not probed. */
static unsigned shed_kind_of(const struct probe_groups *probes, unsigned api)
{
    enum probe_group group = probe_groups_group_of(probes, api);

    if (api >= API_MARKS)
        return api == API_WRITE ? SHED_WRITE : SHED_MARKS;
    return group == GROUP_RECORDER                             ? GROUP_HOT_LAUNCHES
           : group == GROUP_STEADY || group == GROUP_OVERFLOWS ? GROUP_HOT
           : group < GROUPS                                    ? group
                                                               : SHED_KINDS;
}

/* Whether the call may be shed, and shedding it would save anything. */
static bool would_save(const struct process *process, unsigned api)
{
    const struct probe_groups *probes = &process->probes;
    unsigned which = shed_kind_of(probes, api);
    uint64_t reserve = MEMORY_RESERVE_SECONDS * (SECOND / (process->services->budget_stretch ?: 1));

    if (which == SHED_KINDS || which == GROUP_QUERIES || which == GROUP_WAITS ||
        (which == SHED_WRITE && process->stderr_tail.is_armed_to_wait) ||
        (which == GROUP_MEMORY && process->state.meter.drawn_ns[BUCKET_MEMORY] < reserve))
        return false;
    /* While the failure log is shed, its cost comes from a function that has only now begun to fail often. */
    if (which == GROUP_LOG)
        return true;
    if (which == GROUP_HOT || which == GROUP_HOT_LAUNCHES)
        return !call_set_has(&probes->hot, api) || !shed_period_lasts(&process->probes.shed[which]);
    return which == GROUP_TENSORS ? probe_groups_is_on(probes, GROUP_TENSORS)
                                  : !shed_period_lasts(&process->probes.shed[which]);
}

static void begin_shed(struct budget *budget, struct process *process, unsigned which)
{
    struct shed_period *period = &process->probes.shed[which];
    uint64_t now = clock_now();

    if (which == SHED_WRITE)
        stderr_tail_shed(&process->stderr_tail, process->services);
    else if (which == SHED_MARKS)
        process_marks_shed(process);
    else
        probe_groups_set(&process->probes, which, false);
    if (which == GROUP_TENSORS || shed_period_lasts(period))
        return;
    *period = (struct shed_period){.began = now, .total = period->total, .gap = period->gap};
    if (!period->gap)
        period->gap = history_add_gap(&process->history, now, 0, sheddable[which].name,
                                      "called too often for --budget, and so only sampled");
    if (period->gap)
        period->gap->to = 0;
    budget->is_sampling = true;
}

static void note_missed_calls(struct process *process, unsigned api)
{
    const struct api *call = vendor_api(api);

    if (!call)
        return;
    if (call->kind == CALL_CONTEXT_SWITCH)
        process->memory_user.has_missed_switches = true;
    else if (call->kind == CALL_LAUNCH)
        process->launches_since = UINT64_MAX;
    else if (call->kind == CALL_CONTEXT_OPEN || call->kind == CALL_CONTEXT_CLOSE ||
             call_changes_ledger(call->kind))
        process->probes.why_partial =
            process->probes.why_partial ?: "it allocated too often for --budget, and some calls went unseen";
}

static void publish(struct budget *budget, struct process *process)
{
    uint64_t now = clock_now();
    struct call_set *shed = &process->memory_user.shed;

    *shed = (struct call_set){0};
    budget->is_sampling = false;
    for (unsigned api = 0; api < MAX_APIS; api++) {
        unsigned which = shed_kind_of(&process->probes, api);
        const struct shed_period *period = &process->probes.shed[which < SHED_KINDS ? which : GROUP_STEADY];
        bool is_out = shed_period_lasts(period) || (period->ended && now - period->ended < RESTORED);

        budget->is_sampling |= is_out;
        if (is_out &&
            (call_set_has(&process->probes.hot, api) || (which == GROUP_MEMORY && process->state.calls[api])))
            call_set_add(shed, api);
    }
    process_publish(process);
}

static void begin_removal(struct removal *removal, double share)
{
    if (share > removal->share)
        removal->share = share < 1 ? share : 1;
    removal->began = removal->began ?: clock_now();
    removal->ends_with = 0;
}

/* Takes the process to have gone on calling at the same rate. Returns whether the budget has covered that. */
static bool pay_for_removal(struct removal *removal, struct process *process)
{
    struct perf_removals all = uprobes_perf_removals();

    if (!removal->began)
        return clock_now() >= removal->paid_at;
    removal->ends_with = removal->ends_with ?: all.begun;
    if (all.ended < removal->ends_with)
        return false;

    uint64_t length = all.last_ended_at > removal->began ? all.last_ended_at - removal->began : 0;
    uint64_t cost = (uint64_t)(removal->share * (double)length);

    process->probes.attach_ns += cost;
    removal->paid_at = (removal->paid_at > removal->began ? removal->paid_at : removal->began) +
                       cost * process->services->budget_stretch;
    removal->began = 0;
    return clock_now() >= removal->paid_at;
}

/* Optional probes go first, and then the costliest. */
static unsigned choose_call_to_shed(const struct process *process, const uint64_t costs[MAX_APIS],
                                    uint64_t slack)
{
    uint64_t most = 0;
    unsigned chosen = 0;

    for (unsigned api = 0; api < MAX_APIS; api++) {
        unsigned which = shed_kind_of(&process->probes, api);
        bool is_optional = sheddable[which].is_optional && costs[api] > slack / 4;
        uint64_t weight = costs[api] + (is_optional ? UINT32_MAX : 0);

        if (weight > most) {
            most = weight;
            chosen = api;
        }
    }
    return chosen;
}

static void shed(struct budget *budget, struct process *process, uint64_t overran_at)
{
    const struct meter *meter = &process->state.meter;
    uint64_t stretch = process->services->budget_stretch;
    uint64_t costs[MAX_APIS], saved[SHED_KINDS] = {0}, left = 0;
    uint64_t span = meter->period_began > meter->recent_since ? meter->period_began - meter->recent_since : 0;

    if (!stretch)
        return;
    for (unsigned api = 0; api < MAX_APIS; api++)
        left += costs[api] = would_save(process, api) ? meter->recent_by_api[api] : 0;

    /* Half of the budget is left for the samples. Over a short span, a few calls prove nothing. */
    uint64_t slack = (span > SECOND / 2 ? span : SECOND / 2) / stretch / 2;
    uint64_t since = meter->recent_since > budget->restored_at ? meter->recent_since : budget->restored_at;

    while (left > slack) {
        unsigned hottest = choose_call_to_shed(process, costs, slack);

        call_set_add(&process->probes.hot, hottest);

        unsigned which = shed_kind_of(&process->probes, hottest);
        uint64_t before = left;

        begin_shed(budget, process, which);
        note_missed_calls(process, hottest);
        if (which == GROUP_LOG) {
            probe_groups_skip_noisy(&process->probes, &process->state);
            costs[hottest] = 0;
        }
        left = 0;
        for (unsigned api = 0; api < MAX_APIS; api++)
            left += costs[api] = would_save(process, api) ? costs[api] : 0;
        saved[which] += before - left;
        begin_removal(&budget->removals[which],
                      overran_at > since ? (double)saved[which] / (double)(overran_at - since) : 0);
    }
    probe_groups_apply(&process->probes, process->services, &process->target);
    publish(budget, process);
}

static void end_shed(struct process *process, unsigned which)
{
    struct shed_period *period = &process->probes.shed[which];

    if (which == SHED_WRITE)
        stderr_tail_restore(&process->stderr_tail, process->services, &process->target);
    else if (which == SHED_MARKS)
        process_marks_restore(process);
    else
        process_set_probes(process, which, true);
    period->ended = clock_now();
    period->total += period->ended - period->began;
    if (which == GROUP_HOT_LAUNCHES)
        process->launches_since = period->ended;
    if (period->gap)
        period->gap->to = period->ended;
}

/* With at_once, puts back the probes that see failures, whatever they cost. */
static void restore(struct budget *budget, struct process *process, bool at_once)
{
    uint64_t now = clock_now();

    if (!budget->is_sampling || !process_refresh(process))
        return;
    for (unsigned which = 0; which < SHED_KINDS; which++) {
        struct shed_period *period = &process->probes.shed[which];
        uint64_t shortest = sheddable[which].needs_long_runs ? LONG_SHED : SHORTEST_SHED;

        if (!shed_period_lasts(period))
            continue;
        if (pay_for_removal(&budget->removals[which], process) && !period->paid_off &&
            process->state.meter.paid_until <= now + SECOND / 10)
            period->paid_off = now;
        /* Probes stay out for twice the time that their cost took to pay off, so samples use half of the
         * budget. */
        if ((at_once && (which == GROUP_HOT || which == GROUP_LOG)) ||
            (period->paid_off && now - period->began >= shortest &&
             now - period->paid_off >= period->paid_off - period->began)) {
            budget->restored_at = now;
            end_shed(process, which);
        }
    }
    publish(budget, process);
}

static void on_event(void *state, struct collector *collector, struct process_event *event)
{
    if (event->header.kind == EVENT_OVERRUN)
        shed(state, collector->process, event->header.time_ns);
    else if (event->header.kind == EVENT_ERROR_NAMED) /* the next call would show a fault behind that error */
        restore(state, collector->process, true);
}

static void on_poll(void *state, struct collector *collector)
{
    restore(state, collector->process, false);
}

static bool wants_poll(void *state, struct collector *collector)
{
    return ((struct budget *)state)->is_sampling;
}

const struct check check_budget = {
    .state_size = sizeof(struct budget), .on_event = on_event, .on_poll = on_poll, .wants_poll = wants_poll};
