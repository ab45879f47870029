/* Follows a process's contexts and each thread's current one, since no allocator names its device. */
#include "programs.h"

#define NO_SLOT 0xff

/* When this count changes, user space deletes the ranges of the contexts that were torn down. */
__u64 teardowns = 0;

static union call_spec spec_of(const struct call *call)
{
    return (union call_spec){.cookie = call->cookie};
}

static struct context *context_at(struct process_state *state, __u64 slot)
{
    return slot < MAX_CONTEXTS ? &state->contexts[CHECKED(slot, MAX_CONTEXTS)] : NULL;
}

__noinline __u32 context_find(__u64 handle)
{
    struct process_state *state = current_state();

    for (__u32 slot = 0; state && handle && slot < MAX_CONTEXTS; slot++)
        if (state->contexts[slot].handle == handle || state->contexts[slot].alias == handle)
            return slot;
    return NO_SLOT;
}

VERIFIED_ONCE __u32 context_claim(struct process_state *state, __u64 handle)
{
    for (__u32 slot = MAX_DEVICES; state && slot < MAX_CONTEXTS; slot++)
        if (!state->contexts[slot].handle && !atomic_set_if_zero(&state->contexts[slot].handle, handle))
            return slot;
    return NO_SLOT;
}

static void select_slot(struct process_state *state, struct call *call, __u32 slot, __u32 flags)
{
    if (call->process_key != state->process_key)
        call->contexts = 0;
    call->process_key = state->process_key;
    if (flags & CALL_POPS)
        call->contexts >>= 8;
    else if (flags & CALL_PUSHES)
        call->contexts = call->contexts << 8 | (__u8)(slot + 1);
    else if (flags & CALL_SELECTS)
        call->contexts = (call->contexts & ~0xffULL) | (__u8)(slot + 1);
}

static void open_primary(struct process_state *state, __u32 device, __s32 retains)
{
    struct context *context = device < MAX_DEVICES ? context_at(state, device) : NULL;

    if (!context)
        return;
    context->account = device;
    atomic_add(&context->retains, retains);
    atomic_or(&state->open_contexts, 1ULL << device);
}

__noinline int context_opened(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    union call_spec spec = spec_of(call);
    __u32 account = call_account(call);
    /* A call whose first argument is the device gives no handle. */
    __u64 handle = spec.device_arg ? user_word(call->args[0]) : 0;
    __u32 slot = !(spec.flags & CALL_PRIMARY) ? context_claim(state, handle)
                 : account < MAX_DEVICES      ? account
                                              : NO_SLOT;
    struct context *context = context_at(state, slot);

    if (spec.flags & (CALL_PRIMARY | CALL_BORROWS))
        open_primary(state, account, !!(spec.flags & CALL_PRIMARY));
    select_slot(state, call, slot, spec.flags);
    if (!context || slot >= MAX_CONTEXTS) {
        state->ledger_gaps |= LEDGER_TOO_MANY_CONTEXTS;
        return 0;
    }
    context->handle = handle;
    context->alias = 0;
    context->account = account;
    context->borrows = !!(spec.flags & CALL_BORROWS);
    if (!context->borrows)
        atomic_or(&state->open_contexts, 1ULL << slot);
    return ledger_use_account(state, account);
}

static __always_inline void tear_down(struct process_state *state, struct call *call, struct context *context,
                                      __u32 slot)
{
    call->range =
        (struct range){.time_ns = call->since_ns, .owner = {context->account, slot + 1, context->generation}};
    context->generation++;
    state->was_reset = !!state->faulted;
    ledger_add_bytes(context->account, -atomic_exchange(&context->device_bytes, 0));
    ledger_add_bytes(ACCOUNT_PINNED, -atomic_exchange(&context->pinned_bytes, 0));
    atomic_add(&state->blocks, -atomic_exchange(&context->blocks, 0));
    record_range(RECORD_TEARDOWN);
    atomic_add(&teardowns, 1);
}

/* Inline, because a chain of BPF calls can have only eight frames. */
static __always_inline int close_slot(struct process_state *state, struct call *call, __u32 slot, __u32 flags)
{
    struct context *context = context_at(state, slot);

    if (!context || (flags & CALL_PRIMARY && slot >= MAX_DEVICES))
        return 0;
    if (!(flags & CALL_EMPTIES) && atomic_fetch_add(&context->retains, -1) > 1)
        return 0;
    tear_down(state, call, context, slot);
    if (flags & CALL_PRIMARY && flags & CALL_EMPTIES && !(flags & CALL_FORGETS))
        return 0;
    if ((__u8)call->contexts == slot + 1)
        select_slot(state, call, slot, flags & CALL_POPS);
    context->retains = 0;
    atomic_and(&state->open_contexts, ~(1ULL << slot));
    /* A primary context keeps its handle, because it may still be some thread's current context. */
    if (slot >= MAX_DEVICES)
        context->handle = 0;

    return 0;
}

__noinline int context_closes(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call || !(spec_of(call).flags & (CALL_PRIMARY | CALL_EMPTIES)))
        return 0;

    __u32 flags = spec_of(call).flags;
    __u32 slot = flags & CALL_PRIMARY ? call_account(call) : context_find(call->args[0]);

    return close_slot(state, call, slot, flags);
}

static __always_inline int open_green(struct process_state *state, struct call *call)
{
    __u32 account = call_account(call);
    struct context *context = context_at(state, context_claim(state, user_word(call->args[0])));

    open_primary(state, account, 1);
    if (!context || account >= MAX_DEVICES)
        state->ledger_gaps |= LEDGER_TOO_MANY_CONTEXTS;
    else
        state->device = account + 1;
    if (context) {
        context->account = account;
        context->borrows = 1;
    }
    return 0;
}

/* A green context retains its device's primary context for as long as it lasts, and has no memory of its own.
 */
__noinline int context_green_call_succeeded(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    __u32 kind = spec_of(call).kind;

    if (kind == CALL_GREEN_OPEN)
        return open_green(state, call);

    __u64 handle = kind == CALL_GREEN_ALIAS ? call->args[1] : call->args[0];
    struct context *context = context_at(state, context_find(handle));

    if (!context || !context->borrows)
        return 0;
    if (kind == CALL_GREEN_ALIAS) {
        context->alias = user_word(call->args[0]);
        return 0;
    }

    __u32 device = context->account;

    context->alias = 0;
    context->handle = 0;
    return close_slot(state, call, device, CALL_PRIMARY);
}

VERIFIED_ONCE int context_switched(struct process_state *state, struct call *call, __u32 flags, __u64 handle)
{
    if (!state || !call)
        return 0;
    select_slot(state, call, context_find(handle), flags);
    return 0;
}

/* If no probe saw the thread select a context, and the process has only one, the thread must be using it. */
static __u32 current_slot(struct process_state *state, struct call *call)
{
    __u32 slot = call->process_key == state->process_key ? (__u8)(call->contexts - 1) : NO_SLOT;
    struct context *context = context_at(state, slot);
    __u64 open = state->open_contexts;

    if (context && context->borrows)
        slot = context->account < MAX_DEVICES ? context->account : NO_SLOT;
    if (slot < MAX_CONTEXTS && open >> slot & 1)
        return slot;
    for (slot = 0; slot < MAX_CONTEXTS; slot++)
        if (open == 1ULL << slot)
            return slot;
    return NO_SLOT;
}

VERIFIED_ONCE __u32 context_current_account(struct process_state *state, struct call *call)
{
    struct context *context = state && call ? context_at(state, current_slot(state, call)) : NULL;

    return context ? context->account : ACCOUNT_UNKNOWN;
}

VERIFIED_ONCE __u32 context_account(struct process_state *state, __u64 handle)
{
    struct context *context = state ? context_at(state, context_find(handle)) : NULL;

    return context ? context->account : ACCOUNT_UNKNOWN;
}

__noinline int context_find_owner(void)
{
    struct process_state *state = current_state();
    struct call *call = thread_row(calls);

    if (!state || !call)
        return 0;

    __u32 flags = spec_of(call).flags;
    __u32 slot = current_slot(state, call);
    struct context *context = context_at(state, slot);
    struct owner *owner = &call->range.owner;

    *owner = (struct owner){.account = context ? context->account : ACCOUNT_UNKNOWN};
    if (flags & (CALL_TYPE_AT_8 | CALL_TYPE_AT_16) && call->args[2]) {
        __u32 type = user_word(call->args[2] + (flags & CALL_TYPE_AT_8 ? 8 : 16));
        __u32 device = user_word(call->args[2] + 8) >> 32;
        owner->account = type != 1 ? ACCOUNT_PINNED : device < MAX_DEVICES ? device : ACCOUNT_UNKNOWN;
    }
    if (flags & CALL_HOST_MEMORY)
        owner->account = ACCOUNT_PINNED;
    if (context && !(flags & CALL_OUTLIVES)) {
        owner->context = slot + 1;
        owner->generation = context->generation;
    }
    return 0;
}
