/* Sends the events of a memory timeline, which exist only while someone has asked for them. */
#include "programs.h"

__hidden int tick_begin(struct tick *tick, struct process_state *state, __u32 kind)
{
    *tick = (struct tick){.time_ns = bpf_ktime_get_ns(), .ledger = state->ledger, .kind = kind};
    tick->pid = current_pid();
    tick->tid = visible_tid((void *)bpf_get_current_task());
    return 0;
}

/* Waking the reader costs more than the tick, so it is woken only for a step or a batch. */
__hidden int tick_submit(struct tick *tick)
{
    __u64 batch = bpf_ringbuf_query(&ticks, BPF_RB_RING_SIZE) / 16;
    bool wakes = tick->kind == TICK_STEP ||
                 (bpf_ringbuf_query(&ticks, BPF_RB_AVAIL_DATA) & (batch - 1)) >= batch - 4 * sizeof(*tick);

    bpf_ringbuf_submit(tick, wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 0;
}

__noinline int tick_of_range(struct process_state *state, struct range *range, __u32 kind)
{
    struct tick *tick = settings.records && state && range ? tick_reserve(state, kind) : NULL;

    if (!tick)
        return 0;
    tick->time_ns = range->time_ns;
    tick->address = range->address;
    tick->size = range->size;
    tick->site = range->site;
    tick->owner = range->owner;
    return tick_submit(tick);
}
