/* Counts arithmetic overflows, and reports the calls that turn their dumps on and off. */
#include "programs.h"

#define POINTER_BYTES 8

__hidden int overflow_returned(struct pt_regs *regs, struct process_state *state, __u64 cookie, __s32 code)
{
    union call_spec spec = {.cookie = cookie};
    struct overflows *overflows = &state->overflows;
    __u64 slice = bpf_ktime_get_ns() / (settings.slice_ns ?: SECOND_NS);

    if (spec.kind == CALL_INNER_SYNC)
        overflows->is_seen_below = 1;
    else if (overflows->is_seen_below)
        return 0;
    atomic_add(&overflows->count, 1);
    if (atomic_exchange(&overflows->latest_slice, slice) == slice)
        return 0;
    overflows->slices++;
    overflows->api = spec.api;
    overflows->code = code;
    overflows->site = site_of_call(regs, moment_of_result(spec));
    return 0;
}

__noinline int overflow_switched(__s32 code)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    union call_spec spec = {.cookie = call->cookie};
    bool is_on = spec.kind == CALL_DUMP_ON;
    struct summary *summary = is_on || state->overflows.has_dumps
                                  ? summary_reserve(EVENT_DUMP_SWITCH, (void *)bpf_get_current_task(), state)
                                  : NULL;
    if (!summary)
        return 0;

    struct dump_switch *change = &summary->state.dump_switch;
    summary->header.api = spec.api;
    summary->header.code = code;
    change->owner = call->args[0];
    if (is_on) {
        change->site = call->site;
        change->mode = call->args[1];
        change->buffer = call->args[2];
    }
    if (is_on && !code) {
        state->overflows.has_dumps = 1;
        change->stream = user_word(call->args[3]);
        change->task = user_word(call->args[4]);
        summary->header.flags = ledger_flag_dump_buffer(state, change->buffer) ? IS_IN_LEDGER : 0;
        /* The thread's last allocation is still in its call. */
        if (call->range.size == POINTER_BYTES && ledger_flag_dump_buffer(state, call->range.address))
            change->pointer = call->range.address;
    }
    bpf_ringbuf_submit(summary, 0);
    return 0;
}
