/* Adds up the time that each process loses to its probes, and tells user space when that is over the budget.
 *
 * The budget is a leaky bucket with reserves in front of it, so that a short burst of calls does not get a
 * probe shed. An overrun that lasts empties the reserve. */
#include "programs.h"

#define SETTLE_NS 250000
#define LONGEST_WORK_NS 50000 /* beyond this, the thread was not running */
#define PERIOD_NS (SECOND_NS / 4)
#define PERIODS_OF_OVERRUN 3
/* A process that has overrun gets its reserves back only after this long. */
#define PROBATION_NS (60 * SECOND_NS)

struct probe_cost probe_cost = {};

static void forget_recent(struct meter *meter, __u64 now)
{
    for (int api = 0; api < MAX_APIS; api++)
        ((volatile __u32 *)meter->recent_by_api)[api] = 0;
    meter->recent_ns = 0;
    meter->recent_since = now;
}

/* Takes as much of the cost from the reserve as it has, and returns the rest. */
static __u64 draw_from_reserve(__u64 *drawn, __u64 cost, __u64 refund, __u64 reserve)
{
    __u64 wanted = *drawn + cost > refund ? *drawn + cost - refund : 0;

    *drawn = wanted < reserve ? wanted : reserve;
    return wanted - *drawn;
}

static void end_period(struct meter *meter, __u64 now, __u64 stretch)
{
    meter->periods_over =
        meter->period_ns * stretch > now - meter->period_began ? meter->periods_over + 1 : 0;
    meter->period_began = now;
    meter->period_ns = 0;
    if (meter->periods_over >= PERIODS_OF_OVERRUN) {
        meter->drawn_ns[BUCKET_CALLS] = RESERVE_SECONDS * SECOND_NS / stretch;
        if (meter->paid_until < now + BURST_SECONDS * SECOND_NS)
            meter->paid_until = now + BURST_SECONDS * SECOND_NS;
    } else if (!meter->periods_over && meter->paid_until <= now) {
        forget_recent(meter, now);
    }
}

__noinline int meter_settle(void)
{
    struct process_state *state = current_state();

    if (!state)
        return 0;

    struct meter *meter = &state->meter;
    __u64 calls = atomic_exchange(&meter->unsettled_ns[BUCKET_CALLS], 0);
    __u64 memory = atomic_exchange(&meter->unsettled_ns[BUCKET_MEMORY], 0);
    __u64 stretch = probe_cost.stretch;
    __u64 now = bpf_ktime_get_ns();

    atomic_add(&meter->paid_ns, calls + memory);
    if (!stretch)
        return 0;

    __u64 second = SECOND_NS / stretch;
    bool may_refill = !meter->overran_at || now - meter->overran_at > PROBATION_NS;
    __u64 unspent = may_refill && now > meter->paid_until ? (now - meter->paid_until) / stretch : 0;
    __u64 refund =
        unspent < meter->drawn_ns[BUCKET_MEMORY] + memory ? unspent : meter->drawn_ns[BUCKET_MEMORY] + memory;
    __u64 owed =
        draw_from_reserve(&meter->drawn_ns[BUCKET_MEMORY], memory, refund, MEMORY_RESERVE_SECONDS * second) +
        draw_from_reserve(&meter->drawn_ns[BUCKET_CALLS], calls, unspent - refund, RESERVE_SECONDS * second);

    meter->paid_until = (meter->paid_until > now ? meter->paid_until : now) + owed * stretch;
    meter->period_ns += calls;
    meter->recent_ns += calls + memory;
    if (now - meter->period_began >= PERIOD_NS)
        end_period(meter, now, stretch);
    if (meter->paid_until < now + BURST_SECONDS * SECOND_NS || meter->recent_ns < BURST_SECONDS * second / 2)
        return 0;

    struct summary *summary = summary_reserve(EVENT_OVERRUN, (void *)bpf_get_current_task(), state);
    if (summary)
        bpf_ringbuf_submit(summary, 0);
    meter->overran_at = now;
    forget_recent(meter, now);
    return 0;
}

/* Interpolates between the measured pauses. */
static __u64 cold_cost(__u64 pause)
{
    __u64 from = 0, to = FIRST_COLD_NS, below = 0;

#pragma unroll
    for (int step = 0; step < COLD_STEPS; step++, from = to, to *= COLD_FACTOR) {
        __u64 above = probe_cost.cold_ns[step];

        if (pause < to)
            return (below * (to - pause) + above * (pause - from)) / (to - from);
        below = above;
    }
    return below;
}

VERIFIED_ONCE int meter_charge(struct process_state *state, __u32 api, __u64 trap_ns, __u64 began)
{
    if (!state)
        return 0;

    struct meter *meter = &state->meter;
    __u64 now = bpf_ktime_get_ns();
    __u64 work = !began ? 0 : now - began < LONGEST_WORK_NS ? now - began : LONGEST_WORK_NS;
    /* Another thread may have stored a later time meanwhile. */
    __s64 pause = (__s64)((began ?: now) - meter->hit_at);
    __u64 cost = trap_ns + work + cold_cost(pause > 0 ? pause : 0);
    __u64 bucket = api & CHARGE_MEMORY ? BUCKET_MEMORY : BUCKET_CALLS;

    meter->hit_at = now;
    meter->hits++;
    if (api & CHARGE_NO_BUDGET) {
        atomic_add(&meter->paid_ns, cost);
        return 0;
    }
    meter->recent_by_api[CHECKED(api & ~CHARGE_MEMORY, MAX_APIS)] += cost;

    __u64 *unsettled = &meter->unsettled_ns[CHECKED(bucket, BUDGET_BUCKETS)];
    bool is_due = *unsettled >= SETTLE_NS;

    atomic_add(unsettled, cost);
    if (is_due)
        meter_settle();
    return 0;
}
