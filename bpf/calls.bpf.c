/* The probes on driver calls. A healthy call only updates counters and ranges. */
#include "programs.h"

#define MAX_FAILED_INITS 4
#define NOISY_LAUNCHES 1024

/* The probed call that a thread is inside. */
struct call {
    __u64 cookie;
    __u64 since_ns; /* zero between calls */
    __u64 args[5];
    __u64 caller;
    struct range freeing;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct call);
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_RANGES);
    __type(key, struct range_key);
    __type(value, struct range);
} ranges SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, struct code_key);
    __type(value, __u32);
} codes SEC(".maps");

/* Processes whose next allocation should come with its stack. */
PID_TABLE(sample_requests, __u8, 1024);

static __u32 classify(union call_spec spec, __s32 code)
{
    struct code_key key = {.vendor = spec.vendor, .code = code};
    __u32 *class = bpf_map_lookup_elem(&codes, &key);

    return class ? *class : CODE_ERROR;
}

static __noinline int report_call(struct pt_regs *regs, __u32 kind, __u64 cookie, __s32 code)
{
    union call_spec spec = {.cookie = cookie};
    struct occurrence event;

    event_begin(&event, kind, (void *)bpf_get_current_task());
    event.api = spec.api;
    event.code = code;

    struct anomaly *anomaly = anomaly_reserve(&event, regs);

    if (!anomaly)
        return 0;
    anomaly->snapshot.thread.after_call = kind != EVENT_ERROR_NAMED;
    if (kind == EVENT_FAULT)
        anomaly->event.hold = hold_current(event.who.pid);
    bpf_ringbuf_submit(anomaly, 0);
    return 0;
}

/* The file-wide probes fire in every process. One in scope gets a row, and probes of its own. */
static __noinline struct process_state *announce(__u32 pid)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct process_state *state = in_scope(task) ? process_add(pid) : NULL;
    struct occurrence event;

    if (state) {
        state->announced = 1;
        event_begin(&event, EVENT_DEVICE_USE, task);
        event_send(&event);
    }
    return state;
}

static struct range_key key_of(struct process_state *state, __u64 address, __u64 flags)
{
    return (struct range_key){.ledger = state->ledger, .address = address, .flags = flags & CALL_HANDLE};
}

static void add_live_bytes(struct process_state *state, __u64 flags, __s64 bytes)
{
    if (flags & CALL_HOST_MEMORY)
        return;
    __sync_fetch_and_add(&state->memory.live_bytes, bytes);
    if (state->memory.live_bytes > state->memory.peak_bytes)
        state->memory.peak_bytes = state->memory.live_bytes;
}

static void range_add(struct process_state *state, struct range *range)
{
    struct range_key key = key_of(state, range->address, range->flags);
    struct range *stale = bpf_map_lookup_elem(&ranges, &key);

    /* Destroying a context frees its memory with no call for each range. */
    if (stale)
        add_live_bytes(state, stale->flags, -(__s64)stale->size);
    if (bpf_map_update_elem(&ranges, &key, range, BPF_ANY))
        count_loss(LOSS_RANGE_TABLE);
    else
        add_live_bytes(state, range->flags, (__s64)range->size);
}

/* A range leaves at the free's entry: by its return another thread may have been given the address. */
static void free_begin(struct process_state *state, struct call *call, union call_spec spec)
{
    __u64 address = spec.flags & CALL_NARROW ? (__u32)call->args[0] : call->args[0];
    struct range_key key = key_of(state, address, spec.flags);
    struct range *range = bpf_map_lookup_elem(&ranges, &key);

    call->freeing.size = 0;
    if (!range)
        return;
    call->freeing = *range;
    if (!bpf_map_delete_elem(&ranges, &key))
        add_live_bytes(state, call->freeing.flags, -(__s64)call->freeing.size);
}

static void free_end(struct process_state *state, struct call *call, __s32 code, __u64 now)
{
    if (code) {
        if (call->freeing.size)
            range_add(state, &call->freeing);
        return;
    }
    /* Freeing the null pointer is how programs wake the runtime. */
    if (call->args[0])
        __sync_fetch_and_add(&state->memory.frees, 1);
    if (!call->freeing.size)
        return;

    struct range *slot = &state->freed[__sync_fetch_and_add(&state->freed_count, 1) % FREED_RANGES];

    *slot = call->freeing;
    slot->time_ns = now;
    slot->caller = call->caller;
    python_top_frame(&slot->python);
    __sync_fetch_and_add(&state->memory.freed_bytes, call->freeing.size);
}

static __u64 read_result(__u64 pointer, bool narrow)
{
    __u64 value = 0;

    bpf_probe_read_user(&value, narrow ? 4 : 8, (void *)pointer);
    return value;
}

static void alloc_end(struct process_state *state, struct call *call, union call_spec spec, __u64 now)
{
    bool narrow = spec.flags & CALL_NARROW;
    __u64 mask = narrow ? 0xffffffff : ~0ULL;
    struct range range = {
        .address = read_result(call->args[0], narrow && !(spec.flags & CALL_HOST_MEMORY)),
        .size = call->args[1] & mask,
        .time_ns = now,
        .caller = call->caller,
        .flags = spec.flags,
    };

    if (spec.flags & CALL_PITCHED)
        range.size = read_result(call->args[1], narrow) * (call->args[3] & mask);
    __sync_fetch_and_add(&state->memory.allocs, 1);
    __sync_fetch_and_add(&state->memory.allocated_bytes, range.size);
    python_top_frame(&range.python);
    if (range.address)
        range_add(state, &range);
}

static void init_succeeded(struct process_state *state, struct call *call, union call_spec spec, __u64 now)
{
    if (!state->first_use_ns)
        state->first_use_ns = now;
    if (spec.kind == CALL_CONTEXT_OPEN || state->failed_init == spec.api + 1U)
        state->failed_init = 0;
    for (__u32 i = 0; i < 5; i++)
        if (spec.device_arg == i)
            state->device = (__u32)call->args[i] + 1;
}

static void call_failed(struct pt_regs *regs, struct process_state *state, union call_spec spec, __s32 code)
{
    __u32 class = classify(spec, code);

    if (class == CODE_STATUS)
        return;
    if (class == CODE_FATAL && spec.kind != CALL_INIT) {
        if (!__sync_lock_test_and_set(&state->faulted, 1))
            report_call(regs, EVENT_FAULT, spec.cookie, code);
    } else if (spec.kind <= CALL_CONTEXT_OPEN && !state->failed_init) {
        state->failed_init = spec.api + 1;
        if (state->failed_inits++ < MAX_FAILED_INITS)
            report_call(regs, EVENT_INIT_FAILED, spec.cookie, code);
    }
}

static void error_named(struct pt_regs *regs, struct process_state *state, union call_spec spec)
{
    __s32 code = (__s32)PT_REGS_PARM1(regs);

    /* The first since the device last worked is the one of interest, and at most one a second. */
    if (state->faulted || (state->suspect_ns && state->suspect_progress == state->progress) ||
        classify(spec, code) != CODE_FATAL)
        return;

    __u64 now = bpf_ktime_get_ns();

    if (now - state->suspect_ns < SECOND_NS)
        return;
    state->suspect_ns = now;
    state->suspect_progress = state->progress;
    report_call(regs, EVENT_ERROR_NAMED, spec.cookie, code);
}

static __noinline int report_plainly(__u32 kind, __s32 code)
{
    struct occurrence event;

    event_begin(&event, kind, (void *)bpf_get_current_task());
    event.code = code;
    return event_send(&event);
}

static void query_ended(struct process_state *state, struct call *call, union call_spec spec, __s32 code)
{
    bool is_busy = code && classify(spec, code) == CODE_STATUS;

    if (!code && spec.flags & (CALL_BUSY_IF_0 | CALL_BUSY_IF_1))
        is_busy = read_result(call->args[1], true) == (spec.flags & CALL_BUSY_IF_1 ? 1 : 0);
    state->busy_answers += is_busy;
}

static void count_call(struct process_state *state, union call_spec spec)
{
    __u64 api = spec.api;

    barrier_var(api); /* keeps the bound and the index in one register, for the verifier */
    if (api < MAX_APIS)
        __sync_fetch_and_add(&state->calls[api], 1);
}

SEC("uprobe")
int on_call(struct pt_regs *regs)
{
    union call_spec spec = {.cookie = bpf_get_attach_cookie(regs)};
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    if (spec.kind <= CALL_ERROR_STRING && (!state || !state->announced))
        state = announce(pid);
    if (!state)
        return 0;
    if (spec.kind == CALL_LAUNCH) {
        return state->launches++ % NOISY_LAUNCHES ? 0 : report_plainly(EVENT_NOISY, CALL_LAUNCH);
    }
    if (spec.flags & CALL_ENTRY_ONLY) {
        count_call(state, spec);
        if (spec.kind == CALL_ERROR_STRING)
            error_named(regs, state, spec);
        return 0;
    }

    struct call *call =
        bpf_task_storage_get(&calls, bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!call)
        return count_loss(LOSS_CALL_STORAGE);
    call->cookie = spec.cookie;
    call->since_ns = bpf_ktime_get_ns();
    call->args[0] = PT_REGS_PARM1(regs);
    call->args[1] = PT_REGS_PARM2(regs);
    call->args[2] = PT_REGS_PARM3(regs);
    call->args[3] = PT_REGS_PARM4(regs);
    call->args[4] = PT_REGS_PARM5(regs);
    if (spec.kind == CALL_FREE)
        free_begin(state, call, spec);
    return 0;
}

static void call_ended(struct process_state *state, struct call *call, union call_spec spec, __s32 code)
{
    __u64 now = bpf_ktime_get_ns();

    if (spec.kind == CALL_QUERY)
        query_ended(state, call, spec, code);
    else
        count_call(state, spec);
    if (spec.kind == CALL_ALLOC || spec.kind == CALL_FREE)
        __sync_fetch_and_add(&state->memory.driver_ns, now - call->since_ns);
    call->since_ns = 0;

    if (spec.kind == CALL_FREE)
        free_end(state, call, code, now);
    else if (code)
        return;
    else if (spec.kind == CALL_ALLOC)
        alloc_end(state, call, spec, now);
    else if (spec.kind <= CALL_CONTEXT_OPEN)
        init_succeeded(state, call, spec, now);
    else if (spec.kind == CALL_SUSPEND || spec.kind == CALL_RESUME)
        report_plainly(spec.kind == CALL_SUSPEND ? EVENT_SUSPENDS : EVENT_RESUMES, (__s32)call->args[0]);
}

SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
    union call_spec spec = {.cookie = bpf_get_attach_cookie(regs)};
    __s32 code = (__s32)PT_REGS_RC(regs);
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    if (!state)
        return 0;

    if (spec.kind == CALL_SYNC || spec.kind == CALL_COPY) {
        count_call(state, spec);
        state->progress += !code;

    } else {
        /* A file seen through two overlay mounts has two links; only the first return finds the call. */
        struct call *call = bpf_task_storage_get(&calls, bpf_get_current_task_btf(), NULL, 0);
        if (call && call->since_ns && call->cookie == spec.cookie) {
            call->caller = PT_REGS_IP(regs);
            call_ended(state, call, spec, code);
        }
    }
    if (code)
        call_failed(regs, state, spec, code);
    else if (spec.kind == CALL_ALLOC && bpf_map_lookup_elem(&sample_requests, &pid) &&
             !bpf_map_delete_elem(&sample_requests, &pid))
        report_call(regs, EVENT_ALLOC_SAMPLE, spec.cookie, 0);
    return 0;
}
