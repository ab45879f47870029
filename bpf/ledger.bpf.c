/* The ledger: every live range of every process, with its bytes counted by device and by site. */
#include "programs.h"

#define MAX_UNMAPPED 512
#define FAILED_ALLOCS_PER_SECOND 8

/* User space sets the size of `ranges`. */
HASH_TABLE(ranges, struct range_key, struct range, 1);
HASH_TABLE(site_rows, struct site_row_key, struct site_row, 32768);

/* The number of the current window of the memory checks. User space raises it as each window ends. */
__u64 window = 0;

static __u32 flags_of(const struct call *call)
{
    return (union call_spec){.cookie = call->cookie}.flags;
}

static void gauge_add(struct gauge *gauge, __s64 bytes)
{
    __u64 now = window;

    if (gauge->window != now) {
        gauge->last_floor = gauge->window + 1 == now ? gauge->floor : gauge->live;
        gauge->floor = gauge->live;
        gauge->window = now;
    }
    atomic_add(&gauge->live, bytes);

    __s64 live = gauge->live;
    if (live < gauge->floor)
        gauge->floor = live;
}

static struct account *account_at(struct process_state *state, __u64 index)
{
    return state && index < ACCOUNTS ? &state->accounts[CHECKED(index, ACCOUNTS)] : NULL;
}

__noinline int ledger_add_bytes(__u32 index, __s64 bytes)
{
    struct process_state *state = current_state();
    struct account *account = account_at(state, index);

    if (!account)
        return 0;
    gauge_add(&account->bytes, bytes);
    if (index == ACCOUNT_PINNED)
        return 0;
    atomic_add(&state->memory.live_bytes, bytes);

    __s64 live = state->memory.live_bytes;
    if (live > state->memory.peak_bytes)
        state->memory.peak_bytes = live;
    return 0;
}

VERIFIED_ONCE int ledger_use_account(struct process_state *state, __u32 index)
{
    struct account *account = account_at(state, index);

    if (account && !account->is_used && !atomic_exchange(&account->is_used, 1))
        event_send_plain(EVENT_ACCOUNT_USED, (__s32)index);
    return 0;
}

static struct context *context_of(struct process_state *state, const struct range *range)
{
    __u64 slot = range->owner.context - 1ULL;

    return slot < MAX_CONTEXTS ? &state->contexts[CHECKED(slot, MAX_CONTEXTS)] : NULL;
}

static bool is_live(struct process_state *state, const struct range *range)
{
    struct context *context = context_of(state, range);

    return !context || context->generation == range->owner.generation;
}

/* Adds the range to every total, or with a sign of -1 subtracts it. */
VERIFIED_ONCE int ledger_count(struct process_state *state, struct range *range, __s64 sign)
{
    static const struct site_row blank = {};

    if (!state || !range)
        return 0;

    struct site_row_key key = {state->process_key, range->site, range->owner.account, range->owner.context};
    struct context *context = context_of(state, range);
    struct site_row *row = bpf_map_lookup_elem(&site_rows, &key);
    __s64 bytes = sign * (__s64)range->size;

    ledger_add_bytes(range->owner.account, bytes);
    if (context) {
        atomic_add(key.account == ACCOUNT_PINNED ? &context->pinned_bytes : &context->device_bytes, bytes);
        atomic_add(&context->blocks, sign);
    }
    atomic_add(&state->blocks, sign);
    if (!row && sign > 0) {
        bpf_map_update_elem(&site_rows, &key, &blank, BPF_NOEXIST);
        if (!(row = bpf_map_lookup_elem(&site_rows, &key)))
            count_loss(LOSS_SITE_TABLE);
    }
    if (!row)
        return 0;
    if (row->generation != range->owner.generation)
        *row = (struct site_row){.generation = range->owner.generation};
    gauge_add(&row->bytes, bytes);
    atomic_add(&row->blocks, sign);
    if (sign > 0)
        atomic_add(&row->allocs, 1);
    return 0;
}

static struct range_key key_of(struct process_state *state, __u64 address, __u64 flags)
{
    return (struct range_key){state->process_key, address, flags & (CALL_HANDLE | CALL_MAPPING)};
}

/* Adds the range of the thread's call. */
__noinline int ledger_insert(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    struct range *range = &call->range;
    struct range_key key = key_of(state, range->address, range->flags);
    struct range *stale = bpf_map_lookup_elem(&ranges, &key);
    bool counts = !(range->flags & CALL_MAPPING);

    if (stale && counts && is_live(state, stale)) {
        atomic_add(&state->memory.unmatched, 1);
        ledger_count(state, stale, -1);
    }
    if (state->blocks >= settings.max_blocks ||
        bpf_map_update_elem(&ranges, &key, ON_STACK(*range), BPF_ANY)) {
        bpf_map_delete_elem(&ranges, &key);
        state->ledger_gaps |= LEDGER_TABLE_FULL;
        return count_loss(LOSS_RANGE_TABLE);
    }
    return counts ? ledger_count(state, range, 1) : 0;
}

/* Drops one reference to a range. If that was the last, the range is copied to call->range; otherwise
 * call->range.size is zero. A range allocated after made_by is another one with the same handle, and
 * stays. */
static void drop_reference(struct process_state *state, struct call *call, __u64 address, __u32 flags,
                           __u64 made_by)
{
    struct range_key key = key_of(state, address, flags);
    struct range *range = bpf_map_lookup_elem(&ranges, &key);

    call->range.size = 0;
    call->was_known = range && range->time_ns <= made_by && is_live(state, range);
    if (!range || !call->was_known || atomic_fetch_add(&range->references, -1) > 1)
        return;
    call->range = *range;
    bpf_map_delete_elem(&ranges, &key);
    ledger_count(state, &call->range, -1);
}

static void add_reference(struct process_state *state, __u64 address, __u32 flags)
{
    struct range_key key = key_of(state, address, flags);
    struct range *range = bpf_map_lookup_elem(&ranges, &key);

    if (range)
        atomic_add(&range->references, 1);
}

VERIFIED_ONCE int ledger_flag_dump_buffer(struct process_state *state, __u64 address)
{
    if (!state)
        return 0;

    struct range_key key = key_of(state, address, 0);
    struct range *range = bpf_map_lookup_elem(&ranges, &key);

    if (range)
        range->flags |= CALL_DUMP_BUFFER;
    return range != NULL;
}

static void remember_freed(struct process_state *state, struct call *call)
{
    struct freed_range *slot = &state->freed[atomic_fetch_add(&state->freed_count, 1) % FREED_RANGES];

    slot->born_ns = call->range.time_ns;
    slot->alloc_site = call->range.site;
    call->range.time_ns = call->since_ns;
    call->range.site = call->site;
    slot->range = call->range;
    if (call->range.flags & CALL_MAPPING)
        return;
    atomic_add(&state->memory.freed_bytes, call->range.size);
    record_range(RECORD_FREE);
}

static void free_ended(struct process_state *state, struct call *call, __s32 code)
{
    if (code && call->range.size) {
        call->range.references = 1;
        ledger_insert();
    } else if (code && call->was_known) {
        add_reference(state, call->args[0], flags_of(call));
    }
    /* Programs free the null pointer to initialize the runtime. */
    if (code || !call->args[0])
        return;
    if (!call->was_known && !(flags_of(call) & CALL_HANDLE) &&
        stream_frees_for_graph(state, call, call->args[0]))
        return;
    atomic_add(&state->memory.frees, 1);
    state->memory.free_runs += !state->is_freeing;
    state->is_freeing = 1;
    if (call->range.size && call->range.flags & CALL_DUMP_BUFFER)
        event_send_about(EVENT_DUMP_BUFFER_FREED, 0, call->range.address);
    if (call->range.size)
        remember_freed(state, call);
    else if (!call->was_known && flags_of(call) & CALL_HANDLE)
        atomic_add(&state->memory.unknown_releases, 1);
    else if (!call->was_known)
        atomic_add(&state->memory.unmatched, 1);
}

static __u64 narrowed(__u64 value, bool narrow)
{
    return narrow ? (__u32)value : value;
}

static __always_inline void find_owner(struct call *call)
{
    __u32 account = stream_account();

    context_find_owner();
    if (account != ACCOUNT_UNKNOWN)
        call->range.owner.account = account;
}

static void alloc_ended(struct process_state *state, struct call *call)
{
    __u32 flags = flags_of(call);
    bool narrow = flags & CALL_NARROW;
    struct range *range = &call->range;

    range->address = flags & CALL_IN_PLACE ? call->args[0] : 0;
    /* A probe cannot wait for a page that the kernel is just moving, or has swapped out. */
    if (!(flags & CALL_IN_PLACE) &&
        bpf_probe_read_user(&range->address,
                            narrow && !(flags & CALL_HOST_MEMORY) ? sizeof(__u32) : sizeof(__u64),
                            (void *)call->args[0])) {
        state->ledger_gaps |= LEDGER_PAGED_OUT;
        count_loss(LOSS_PAGED_OUT);
        return;
    }
    if (stream_allocates_for_graph(state, call, range->address))
        return;
    range->size = flags & CALL_PITCHED
                      ? narrowed(user_word(call->args[1]), narrow) * narrowed(call->args[3], narrow)
                      : narrowed(call->args[1], narrow);
    range->time_ns = bpf_ktime_get_ns();
    range->site = call->site;
    range->references = 1;
    range->flags = flags;
    find_owner(call);
    atomic_add(&state->memory.allocs, 1);
    atomic_add(&state->memory.allocated_bytes, range->size);
    state->is_freeing = 0;
    /* A program that is refused pinned memory often goes on with memory that is not. */
    if (range->owner.account == state->failed_alloc.account || state->failed_alloc.account == ACCOUNT_PINNED)
        state->failed_alloc.is_unresolved = 0;
    if (!range->address)
        return;
    ledger_use_account(state, range->owner.account);
    ledger_insert();
    record_range(RECORD_ALLOC);
}

/* A handle's memory lasts until it is both released and unmapped, in either order. */
static void mapping_added(struct process_state *state, struct call *call)
{
    call->range = (struct range){.address = call->args[0],
                                 .size = call->args[1],
                                 .site = call->site,
                                 .handle = call->args[3],
                                 .flags = CALL_MAPPING};
    call->range.time_ns = bpf_ktime_get_ns();
    add_reference(state, call->args[3], CALL_HANDLE);
    ledger_insert();
}

/* Returns the mapping's size, or zero if none begins there. */
__noinline __u64 ledger_unmap(__u64 address)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    struct range_key key = key_of(state, address, CALL_MAPPING);
    struct range *mapping = bpf_map_lookup_elem(&ranges, &key);

    if (!mapping) {
        atomic_add(&state->memory.unknown_unmaps, 1);
        return 0;
    }
    call->range = *mapping;
    bpf_map_delete_elem(&ranges, &key);

    __u64 size = call->range.size;
    __u64 mapped_at = call->range.time_ns;
    remember_freed(state, call);
    drop_reference(state, call, call->range.handle, CALL_HANDLE, mapped_at);
    atomic_add(&state->memory.unknown_unmaps, !call->was_known);
    if (call->range.size)
        remember_freed(state, call);
    return size;
}

/* One call may take away several mappings that lie end to end. */
static void unmap_all(struct process_state *state, struct call *call)
{
    __u64 done = 0;

    for (int i = 0; i < MAX_UNMAPPED; i++) {
        __u64 size = ledger_unmap(call->args[0] + done);

        done += size;
        call->was_known = done;
        if (!size || done >= call->args[1] || flags_of(call) & CALL_SINGLE)
            return;
    }
    state->ledger_gaps |= LEDGER_TABLE_FULL;
}

__noinline int ledger_call_begins(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;
    if ((union call_spec){.cookie = call->cookie}.kind == CALL_UNMAP)
        unmap_all(state, call);
    else
        drop_reference(state, call, narrowed(call->args[0], flags_of(call) & CALL_NARROW), flags_of(call),
                       ~0ULL);
    return 0;
}

static void capacity_returned(struct process_state *state, struct call *call)
{
    __u32 flags = flags_of(call);
    __u64 total = user_word(flags & CALL_TOTAL_IN_2   ? call->args[2]
                            : flags & CALL_TOTAL_IN_1 ? call->args[1]
                                                      : call->args[0]);
    __u32 named = call_account(call);

    context_find_owner();

    struct account *account = account_at(state, named < MAX_DEVICES ? named : call->range.owner.account);
    /* Ascend also gives a total for each kind of page. The largest total is the whole device's. */
    if (account && !(flags & CALL_NARROW) && total > account->capacity)
        account->capacity = total;
}

__noinline int ledger_call_ended(__s32 code)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    __u32 kind = (union call_spec){.cookie = call->cookie}.kind;
    if (kind == CALL_FREE)
        free_ended(state, call, code);
    else if (kind == CALL_UNMAP)
        atomic_add(&state->memory.unmatched, code && call->was_known);
    else if (call_is_of_stream_or_pool(kind))
        stream_call_ended(code);
    else if (code)
        return 0;
    else if (call_is_of_green_context(kind))
        context_green_call_succeeded();
    else if (kind == CALL_ALLOC)
        alloc_ended(state, call);
    else if (kind == CALL_MAP)
        mapping_added(state, call);
    else if (kind == CALL_RETAIN)
        add_reference(state, user_word(flags_of(call) & CALL_HANDLE_IN_1 ? call->args[1] : call->args[0]),
                      CALL_HANDLE);
    else
        capacity_returned(state, call);
    return 0;
}

/* Events are rate-limited. The state always keeps the latest failed allocation, and is sent at the exit. */
__noinline int ledger_report_failed_alloc(void)
{
    struct process_state *state = current_state();
    struct account *account = state ? account_at(state, state->failed_alloc.account) : NULL;

    if (!account)
        return 0;

    struct failed_alloc *failed_alloc = &state->failed_alloc;
    failed_alloc->progress = state->progress;
    failed_alloc->live_bytes = account->bytes.live;
    if (failed_alloc->time_ns - state->failed_allocs_since_ns > SECOND_NS) {
        state->failed_allocs_since_ns = failed_alloc->time_ns;
        state->failed_allocs_sent = 0;
    }

    struct summary *summary = state->failed_allocs_sent++ < FAILED_ALLOCS_PER_SECOND
                                  ? summary_reserve(EVENT_ALLOC_FAILED, (void *)bpf_get_current_task(), state)
                                  : NULL;
    if (!summary)
        return 0;
    summary->header.time_ns = failed_alloc->time_ns;
    summary->header.api = failed_alloc->api;
    summary->header.code = failed_alloc->code;
    summary->header.address = failed_alloc->size;
    bpf_ringbuf_submit(summary, 0);
    return 0;
}

__noinline int ledger_alloc_failed(__s32 code)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    union call_spec spec = {.cookie = call->cookie};
    bool narrow = spec.flags & CALL_NARROW;
    __u64 size = spec.flags & CALL_PITCHED ? narrowed(call->args[2], narrow) * narrowed(call->args[3], narrow)
                                           : narrowed(call->args[1], narrow);

    find_owner(call);

    __u32 account = spec.kind == CALL_ALLOC ? call->range.owner.account : call_account(call);
    if (account == ACCOUNT_PINNED && state->failed_alloc.is_unresolved &&
        state->failed_alloc.account != account)
        return 0;
    atomic_add(&state->memory.failed_allocs, account != ACCOUNT_PINNED);
    state->failed_alloc = (struct failed_alloc){.size = spec.kind == CALL_ALLOC ? size : 0,
                                                .site = call->site,
                                                .api = spec.api,
                                                .code = code,
                                                .account = account,
                                                .is_unresolved = 1};
    state->failed_alloc.time_ns = bpf_ktime_get_ns();
    return ledger_report_failed_alloc();
}
