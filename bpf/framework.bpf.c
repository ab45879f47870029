/* The probes on PyTorch's allocator, optimizer and watchdog. There are no return probes: these functions may
 * throw. */
#include "programs.h"

#define WATCHDOG_EVENT_NS (60 * SECOND_NS)

/* A c10::Device is a type byte, which is zero for the CPU, and an index byte. */
static __u8 account_of(__u64 device)
{
    __u8 index = device >> 8;

    return !(__u8)device ? ACCOUNT_PINNED : index < MAX_DEVICES ? index : ACCOUNT_UNKNOWN;
}

static int tensor_changed(struct pt_regs *regs, struct process_state *state, __u64 site)
{
    __s64 size = (__s64)PT_REGS_PARM2(regs);
    struct memory_record *record = record_reserve(state, size < 0 ? RECORD_TENSOR_FREE : RECORD_TENSOR_ALLOC);

    if (!record)
        return 0;
    record->address = PT_REGS_PARM1(regs);
    record->size = size < 0 ? -size : size;
    record->allocated = (__s64)PT_REGS_PARM3(regs);
    record->reserved = (__s64)PT_REGS_PARM4(regs);
    record->owner.account = account_of(PT_REGS_PARM5(regs));
    record->site = site;
    return record_submit(record);
}

/* The name is a std::string, which in both of GCC's layouts begins with a pointer to its text. */
static int range_entered(struct pt_regs *regs, struct process_state *state)
{
    const __u64 optimize = 0x657a696d6974704f, r_step = 0x0023706574732e72; /* "Optimize", "r.step#" */
    __u64 text = user_word(PARM1_AFTER_RESULT(regs));
    struct memory_record *record = user_word(text) == optimize && user_word(text + 8) << 8 == r_step << 8
                                       ? record_reserve(state, RECORD_STEP)
                                       : NULL;

    return record ? record_submit(record) : 0;
}

/* The driver's allocation has failed just before, unless the allocator hit a limit of its own. */
static int pool_alloc_failed(struct pt_regs *regs, struct process_state *state, __u64 site)
{
    struct failed_alloc *failed_alloc = &state->failed_alloc;
    __u32 account = account_of(PT_REGS_PARM4(regs));
    __u64 now = bpf_ktime_get_ns();

    if (account == ACCOUNT_PINNED)
        return 0;
    if (!failed_alloc->is_unresolved || failed_alloc->pool_size || failed_alloc->account == ACCOUNT_PINNED ||
        now - failed_alloc->time_ns > SECOND_NS)
        *failed_alloc = (struct failed_alloc){.size = PT_REGS_PARM1(regs), .is_unresolved = 1};
    failed_alloc->time_ns = now;
    failed_alloc->site = site;
    failed_alloc->account = account;
    failed_alloc->pool_size = PT_REGS_PARM1(regs);
    failed_alloc->pool_allocated = PT_REGS_PARM2(regs);
    failed_alloc->pool_reserved = PT_REGS_PARM3(regs);
    return ledger_report_failed_alloc();
}

static int watchdog_fired(struct process_state *state)
{
    __u64 now = bpf_ktime_get_ns();

    if (state->watchdog_ns && now - state->watchdog_ns < WATCHDOG_EVENT_NS)
        return 0;
    state->watchdog_ns = now;
    return event_send_plain(EVENT_WATCHDOG, 0);
}

__hidden int framework_called(struct pt_regs *regs, struct process_state *state, __u64 cookie)
{
    union call_spec spec = {.cookie = cookie};
    __u32 kind = spec.kind;

    if (kind == CALL_WATCHDOG)
        return watchdog_fired(state);
    if (kind == CALL_STEP)
        return range_entered(regs, state);
    if (kind == CALL_TENSOR && !PT_REGS_PARM2(regs))
        return 0;

    /* A tensor is freed wherever its last reference happens to go, so the stack of a free is of no use. */
    __u64 site =
        kind == CALL_TENSOR && (__s64)PT_REGS_PARM2(regs) < 0 ? 0 : site_of_call(regs, spec.stack_words);

    return kind == CALL_TENSOR ? tensor_changed(regs, state, site) : pool_alloc_failed(regs, state, site);
}
