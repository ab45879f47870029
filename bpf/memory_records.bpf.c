/* Sends the events of a memory timeline, which exist only while someone has asked for them. */
#include "programs.h"

__hidden int record_begin(struct memory_record *record, struct process_state *state, __u32 kind)
{
    *record = (struct memory_record){
        .time_ns = bpf_ktime_get_ns(), .process_key = state->process_key, .kind = kind};
    record->pid = current_pid();
    record->tid = visible_tid((void *)bpf_get_current_task());
    return 0;
}

/* Waking the reader costs more than sending a record, so it is woken only for a step or a batch. */
__hidden int record_submit(struct memory_record *record)
{
    __u64 batch = bpf_ringbuf_query(&memory_records, BPF_RB_RING_SIZE) / 16;
    bool wakes = record->kind == RECORD_STEP || (bpf_ringbuf_query(&memory_records, BPF_RB_AVAIL_DATA) &
                                                 (batch - 1)) >= batch - 4 * sizeof(*record);

    bpf_ringbuf_submit(record, wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 0;
}

__noinline int record_range(__u32 kind)
{
    if (!settings.records)
        return 0;

    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    struct range *range = &call->range;
    struct memory_record *record = record_reserve(state, kind);

    if (!record)
        return 0;
    record->time_ns = range->time_ns;
    record->address = range->address;
    record->size = range->size;
    record->site = range->site;
    record->owner = range->owner;
    return record_submit(record);
}
