/* Follows streams, pools and captures, which decide where a stream-ordered allocation takes its memory, and
 * whether it takes any. All of it is learned from calls that a steady job seldom makes. */
#include "programs.h"

#define MAX_HANDLES_EACH 8192
/* Streams up to this number are names for the default streams of the current context. */
#define LAST_DEFAULT_STREAM 2
#define LOCATION_DEVICE 1
#define LAST_HOST_LOCATION 4

/* A stream, a pool, or a block that a graph allocates when it is launched. All three are addresses in one
 * process, so they cannot be mistaken for each other. */
struct handle {
    __u64 time_ns;
    __u32 account;
    __u16 is_capturing;
    __u16 is_graph_block;
};

HASH_TABLE(handles, struct scoped_key, struct handle, 2 * MAX_HANDLES_EACH);

static __always_inline union call_spec spec_of(const struct call *call)
{
    return (union call_spec){.cookie = call->cookie};
}

static __always_inline struct handle *find(struct process_state *state, __u64 handle)
{
    return bpf_map_lookup_elem(&handles, &(struct scoped_key){state->process_key, handle});
}

/* Nothing tells when a graph's block is gone, so those get only half of a process's rows. */
static __always_inline void remember(struct process_state *state, __u64 handle, struct handle row)
{
    struct scoped_key key = {state->process_key, handle};
    struct handle *known = bpf_map_lookup_elem(&handles, &key);

    row.time_ns = bpf_ktime_get_ns();
    if (known)
        *known = row;
    else if (state->handles >= (row.is_graph_block ? MAX_HANDLES_EACH / 2 : MAX_HANDLES_EACH) ||
             bpf_map_update_elem(&handles, &key, &row, BPF_ANY))
        count_loss(LOSS_HANDLE_TABLE);
    else
        atomic_add(&state->handles, 1);
}

/* A row that is newer than the call is of another object, to which another thread was given the handle. */
static __always_inline void forget(struct process_state *state, struct call *call, __u64 handle)
{
    struct scoped_key key = {state->process_key, handle};
    struct handle *row = bpf_map_lookup_elem(&handles, &key);

    if (row && row->time_ns <= call->since_ns && !bpf_map_delete_elem(&handles, &key))
        atomic_add(&state->handles, -1);
}

static __always_inline __u32 account_of_pool(struct call *call)
{
    __u32 flags = spec_of(call).flags;

    if (!(flags & (CALL_LOCATION_AT_0 | CALL_LOCATION_AT_8)))
        return call_account(call);

    __u64 location = user_word(call->args[1] + (flags & CALL_LOCATION_AT_8 ? 8 : 0));
    __u32 type = location, device = location >> 32;

    if (type == LOCATION_DEVICE)
        return device < MAX_DEVICES ? device : ACCOUNT_UNKNOWN;
    return type && type <= LAST_HOST_LOCATION ? ACCOUNT_PINNED : ACCOUNT_UNKNOWN;
}

static __always_inline void set_capturing(struct process_state *state, struct call *call, bool is_capturing)
{
    /* Of the default streams, only the thread's own can be captured, and that needs no row. */
    __u64 stream = call->args[0] > LAST_DEFAULT_STREAM ? call->args[0] : LAST_DEFAULT_STREAM;
    struct handle *row = find(state, stream);

    if (is_capturing)
        call->capture = (struct scoped_key){state->process_key, stream};
    else if (call->capture.value == stream)
        call->capture.process_key = 0;
    if (row)
        row->is_capturing = is_capturing;
    else if (is_capturing && stream > LAST_DEFAULT_STREAM)
        remember(state, stream, (struct handle){.account = ACCOUNT_UNKNOWN, .is_capturing = 1});
}

__noinline int stream_call_ended(__s32 code)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    union call_spec spec = spec_of(call);

    /* A capture that went wrong ends with an error. */
    if (code && spec.kind != CALL_CAPTURE_END)
        return 0;
    if (spec.kind == CALL_CAPTURE_BEGIN || spec.kind == CALL_CAPTURE_END) {
        set_capturing(state, call, spec.kind == CALL_CAPTURE_BEGIN);
    } else if (spec.kind == CALL_HANDLE_CLOSE) {
        forget(state, call, call->args[0]);
    } else {
        __u32 account = spec.kind == CALL_POOL_OPEN  ? account_of_pool(call)
                        : spec.flags & CALL_IN_GREEN ? context_account(state, call->args[1])
                                                     : context_current_account(state, call);
        __u64 handle = user_word(call->args[0]);

        if (handle > LAST_DEFAULT_STREAM)
            remember(state, handle, (struct handle){.account = account});
    }
    return 0;
}

static __always_inline bool is_stream_ordered(struct call *call)
{
    __u64 index = spec_of(call).device_arg;

    return index < CALL_ARGS;
}

static __always_inline struct handle *stream_of(struct process_state *state, struct call *call)
{
    return find(state, call->args[CHECKED(spec_of(call).device_arg, CALL_ARGS)]);
}

__noinline __u32 stream_account(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call || (__u32)spec_of(call).kind != CALL_ALLOC || !is_stream_ordered(call))
        return ACCOUNT_UNKNOWN;

    struct handle *row = spec_of(call).flags & CALL_FROM_POOL ? find(state, call->args[2]) : NULL;

    if (!row || row->account == ACCOUNT_UNKNOWN)
        row = stream_of(state, call);
    return row ? row->account : ACCOUNT_UNKNOWN;
}

/* Other streams join a capture by waiting for an event, which is too frequent a call to probe. So whatever
 * stream the capturing thread uses is taken to have joined. */
static __always_inline bool is_captured(struct process_state *state, struct call *call)
{
    if (!is_stream_ordered(call))
        return false;

    struct handle *row = stream_of(state, call);

    if (row && row->is_capturing)
        return true;
    if (call->capture.process_key != state->process_key)
        return false;
    row = find(state, call->capture.value);
    return row ? row->is_capturing : call->capture.value == LAST_DEFAULT_STREAM;
}

VERIFIED_ONCE int stream_allocates_for_graph(struct process_state *state, struct call *call, __u64 address)
{
    if (!state || !call || !is_captured(state, call))
        return 0;
    if (address > LAST_DEFAULT_STREAM)
        remember(state, address, (struct handle){.account = ACCOUNT_UNKNOWN, .is_graph_block = 1});
    return 1;
}

/* A block that its graph does not free is freed by the program after each launch, so its row stays. */
VERIFIED_ONCE int stream_frees_for_graph(struct process_state *state, struct call *call, __u64 address)
{
    if (!state || !call)
        return 0;
    if (is_captured(state, call)) {
        forget(state, call, address);
        return 1;
    }

    struct handle *row = find(state, address);

    return row && row->is_graph_block;
}
