/* Decides which of a process's failed calls and error lookups become events, and sends those. */
#include "programs.h"

#define MAX_FAILED_INITS 4
#define MISMATCHES_AT_ONCE 4
/* After this many recoveries, a code that has been reported is not reported again. */
#define MAX_RECOVERIES 3

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, struct code_key);
    __type(value, __u32);
} codes SEC(".maps");

/* By process key, the code of a framework's library that looks an error up only after a call has returned
 * it. */
HASH_TABLE(error_checkers, __u64, struct code_range, MAX_PROCESSES);

__noinline __u32 failure_classify(__u64 cookie, __s32 code)
{
    struct code_key key = {.vendor = (union call_spec){.cookie = cookie}.vendor, .code = code};
    __u32 *class = bpf_map_lookup_elem(&codes, &key);

    return class ? *class : CODE_ERROR;
}

/* Every later call repeats a sticky error, on all threads at once. */
static bool is_new_fault(struct process_state *state, __s32 code)
{
    __u64 fault = (__u64)state->recoveries << 32 | (__u32)code;

    for (int i = 0; i < MAX_FAULTS; i++) {
        __u64 before = state->faults[i] ?: atomic_set_if_zero(&state->faults[i], fault);
        if (!before || before == fault)
            return !before;
    }
    return false;
}

/* A driver that could not start gives that code again for every call. */
static bool repeats_failed_init(struct process_state *state, __s32 code)
{
    return state->failed_init && state->failed_init_code == code;
}

/* Libraries try one build of a kernel after another, so mismatches come in bursts and are rate-limited. */
static __u32 mismatch(struct process_state *state)
{
    __u64 now = bpf_ktime_get_ns();

    if (now - state->mismatch_ns < SECOND_NS &&
        (state->mismatch_progress == state->progress || state->mismatches >= MISMATCHES_AT_ONCE))
        return NO_EVENT;
    state->mismatches = now - state->mismatch_ns < SECOND_NS ? state->mismatches + 1 : 1;
    state->mismatch_ns = now;
    state->mismatch_progress = state->progress;
    return EVENT_MISMATCH;
}

__noinline __u32 failure_of_result(__u64 cookie, __s32 code)
{
    struct process_state *state = current_state();
    union call_spec spec = {.cookie = cookie};
    __u32 class = failure_classify(cookie, code);

    if (!state || class == CODE_STATUS || repeats_failed_init(state, code))
        return NO_EVENT;
    if (class == CODE_FATAL && spec.kind != CALL_INIT)
        return is_new_fault(state, code) ? EVENT_FAULT : NO_EVENT;
    if (!call_is_startup(spec.kind))
        return class == CODE_MISMATCH ? mismatch(state) : NO_EVENT;
    if (state->failed_init)
        return NO_EVENT;
    state->failed_init = spec.api + 1;
    state->failed_init_code = code;
    return state->failed_inits++ < MAX_FAILED_INITS ? EVENT_INIT_FAILED : NO_EVENT;
}

VERIFIED_ONCE __u32 failure_of_lookup(struct process_state *state, __u64 cookie, __s32 code, __u64 caller)
{
    __u32 class = failure_classify(cookie, code);

    if (!state || state->faulted || repeats_failed_init(state, code))
        return NO_EVENT;
    if (class == CODE_MISMATCH)
        return mismatch(state);

    struct code_range *checker = bpf_map_lookup_elem(&error_checkers, ON_STACK(state->process_key));

    if (class == CODE_FATAL && checker && caller >= checker->start && caller < checker->end)
        return is_new_fault(state, code) ? EVENT_FAULT : NO_EVENT;
    /* Report only the first lookup since the device last worked, and at most one a second. */
    if (class != CODE_FATAL || (state->named_error_ns && state->named_error_progress == state->progress))
        return NO_EVENT;

    __u64 now = bpf_ktime_get_ns();

    if (now - state->named_error_ns < SECOND_NS)
        return NO_EVENT;
    state->named_error_ns = now;
    state->named_error_progress = state->progress;
    return EVENT_ERROR_NAMED;
}

VERIFIED_ONCE int failure_disprove(struct process_state *state)
{
    if (!state || state->disproved_ns > state->named_error_ns)
        return 0;
    state->disproved_ns = bpf_ktime_get_ns();
    return event_send_plain(EVENT_DISPROVED, 0);
}

/* A success counts as a recovery only after a teardown. Before that, it may be on another device. */
__noinline int failure_note_success(void)
{
    struct process_state *state = current_state();

    if (!state || !state->was_reset || !atomic_exchange(&state->faulted, 0))
        return 0;
    state->was_reset = 0;
    state->recoveries += state->recoveries < MAX_RECOVERIES;
    return event_send_plain(EVENT_RECOVERED, 0);
}

/* Returns whether the process had no fault until now. */
static bool mark_faulted(__u32 pid)
{
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    return state && !atomic_exchange(&state->faulted, 1);
}

__noinline int report_call(__u32 kind, __u64 cookie, __s32 code, __u64 site)
{
    union call_spec spec = {.cookie = cookie};
    struct event_header event;

    event_begin(&event, kind, (void *)bpf_get_current_task());
    event.api = spec.api;
    event.code = code;
    event.address = site;
    event.flags = spec.flags & CALL_LOGGED ? FROM_LOG : 0;

    bool may_hold = kind == EVENT_FAULT && mark_faulted(event.ids.pid);
    struct anomaly *anomaly = anomaly_reserve(&event);

    if (!anomaly)
        return 0;
    anomaly->snapshot.thread.after_call = !(spec.flags & (CALL_LOGGED | CALL_ENTRY_ONLY | CALL_AT_RESULT));
    anomaly->snapshot.thread.is_at_result = !!(spec.flags & CALL_AT_RESULT);
    if (spec.flags & CALL_LOGGED)
        failure_log_copy(&anomaly->logged);
    if (kind == EVENT_FAULT)
        anomaly->header.hold = may_hold ? hold_current(event.ids.pid) : HOLD_LATER_FAULT;
    bpf_ringbuf_submit(anomaly, 0);
    return 0;
}
