/* The probes on driver calls. A healthy call only updates counters and the ledger. */
#include "programs.h"

#define SAMPLE_EVENT_NS (SECOND_NS / 500)
/* The one failure that the failure log does not get. */
#define NOT_INITIALIZED 3

/* Set when a file-wide probe fires in a process outside the agent's scope. */
__u32 has_outsiders = 0;

static __always_inline void forget_failed_init(struct process_state *state, union call_spec spec)
{
    if (spec.kind == CALL_CONTEXT_OPEN || state->failed_init == spec.api + 1U)
        state->failed_init = 0;
}

static void init_succeeded(struct process_state *state, struct call *call, __u64 now)
{
    union call_spec spec = {.cookie = call->cookie};
    if (!state->first_use_ns)
        state->first_use_ns = now;
    forget_failed_init(state, spec);
    for (__u32 i = 0; i < CALL_ARGS; i++)
        if (spec.device_arg == i)
            state->device = (__u32)call->args[i] + 1;
    if (spec.kind != CALL_CONTEXT_OPEN)
        return;
    context_opened();
    failure_note_success();
    if (!state->failed_alloc.size)
        state->failed_alloc.is_unresolved = 0;
}

static __always_inline void call_failed(struct pt_regs *regs, struct process_state *state,
                                        union call_spec spec, __s32 code)
{
    __u32 class = failure_classify(spec.cookie, code);

    if (class == CODE_OVERFLOW) {
        state->progress += spec.kind == CALL_SYNC;
        overflow_returned(regs, state, spec.cookie, code);
    }
    if (class == CODE_STATUS || class == CODE_OVERFLOW || spec.kind == CALL_INNER_SYNC)
        return;
    state->errors += !(spec.flags & CALL_LOG_FOLLOWS && call_is_wait(spec.kind));
    if (spec.flags & CALL_LOG_FOLLOWS && code != NOT_INITIALIZED)
        return;

    __u32 kind = failure_of_result(spec.cookie, code);

    if (kind != NO_EVENT)
        report_call(kind, spec.cookie, code, 0);
}

static __always_inline void query_ended(struct call *call, union call_spec spec, __s32 code)
{
    bool is_busy = code && failure_classify(spec.cookie, code) == CODE_STATUS;

    if (!code && spec.flags & (CALL_BUSY_IF_0 | CALL_BUSY_IF_1))
        is_busy = (__u32)user_word(call->args[1]) == (spec.flags & CALL_BUSY_IF_1 ? 1 : 0);
    call->counts.busy_answers += is_busy;
    call->counts.done_answers += !is_busy;
}

static __always_inline void count_call(struct process_state *state, union call_spec spec)
{
    if (spec.api < MAX_APIS)
        atomic_add(&state->calls[CHECKED(spec.api, MAX_APIS)], 1);
}

/* Monitoring threads ask how much memory is free, which says nothing of the job's progress. */
static __always_inline bool is_work(union call_spec spec)
{
    return spec.kind != CALL_CAPACITY && spec.kind != CALL_ERROR_STRING;
}

static struct call *call_of_thread(void)
{
    struct call *call = thread_row_add(calls);

    if (!call)
        count_loss(LOSS_CALL_STORAGE);
    return call;
}

static __always_inline void charge(struct process_state *state, union call_spec spec, __u64 trap_ns,
                                   __u64 began)
{
    bool is_free = spec.flags & CALL_RECORDED && probe_cost.launches_are_free && !call_is_wait(spec.kind);
    bool is_memory = call_changes_ledger(spec.kind) || spec.kind == CALL_CAPACITY || spec.kind == CALL_NAMING;

    meter_charge(state,
                 spec.api | (is_free     ? CHARGE_NO_BUDGET
                             : is_memory ? CHARGE_MEMORY
                                         : 0),
                 trap_ns + (spec.flags & CALL_STEPPED ? probe_cost.step_ns : 0), began);
}

static __always_inline void report_sample(struct pt_regs *regs, struct process_state *state,
                                          bool is_sign_of_work)
{
    __u64 now = bpf_ktime_get_ns();

    if (now - state->sampled_ns < SAMPLE_EVENT_NS)
        return;
    state->sampled_ns = now;
    event_send_about(EVENT_SAMPLED, is_sign_of_work, PT_REGS_IP(regs));
}

/* One call hits two links if its file is seen through two overlay mounts, or while a process's own probes
 * replace the file's. A function that only forwards may also be probed together with its target. */
static __always_inline bool is_entered_already(struct pt_regs *regs, struct call *call, union call_spec spec)
{
    return call->since_ns && (union call_spec){.cookie = call->cookie}.api == spec.api &&
           (spec.kind == CALL_CONTEXT_CLOSE || (spec.kind == CALL_FREE || spec.kind == CALL_UNMAP) &
                                                   (call->caller_sp == CALLER_SP(regs, spec.stack_words)) &
                                                   (call->args[0] == PT_REGS_PARM1(regs)));
}

static __always_inline void call_begins(struct pt_regs *regs, struct process_state *state, struct call *call,
                                        union call_spec spec)
{
    if (is_entered_already(regs, call, spec))
        return;
    call->cookie = spec.cookie;
    call->since_ns = bpf_ktime_get_ns();
    call->caller_sp = CALLER_SP(regs, spec.stack_words);
    call->args[0] = PT_REGS_PARM1(regs);
    call->args[1] = PT_REGS_PARM2(regs);
    call->args[2] = PT_REGS_PARM3(regs);
    call->args[3] = PT_REGS_PARM4(regs);
    call->args[4] = PT_REGS_PARM5(regs);
    /* Memory leaves the ledger at the call's entry: by its return another thread may have the address. */
    if (spec.kind == CALL_UNMAP)
        call->site = site_of_call(regs, spec.stack_words);
    if (spec.kind == CALL_FREE || spec.kind == CALL_UNMAP)
        ledger_call_begins();
    else if (spec.kind == CALL_CONTEXT_CLOSE)
        context_closes();
}

static __always_inline void call_without_result(struct pt_regs *regs, struct process_state *state,
                                                struct call *call, union call_spec spec)
{
    count_call(state, spec);
    call->counts.work += is_work(spec);
    /* No probe will report that this attempt succeeded, but the failure log will if it fails. */
    if (call_is_startup(spec.kind))
        forget_failed_init(state, spec);
    if (spec.kind != CALL_ERROR_STRING)
        return;

    __s32 code = (__s32)PT_REGS_PARM1(regs);
    __u32 kind = failure_of_lookup(state, spec.cookie, code, RETURN_ADDRESS(regs, spec.stack_words));

    if (kind != NO_EVENT)
        report_call(kind, spec.cookie, code, 0);
}

static __always_inline struct process_state *state_of_caller(union call_spec spec)
{
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    if (!(call_is_file_wide(spec.kind) || spec.flags & CALL_FILE_WIDE) || (state && state->announced))
        return state;
    state = process_announce(pid);
    if (!state && !has_outsiders && !belongs_to_agent((void *)bpf_get_current_task()))
        has_outsiders = 1;
    return state;
}

SEC("uprobe")
int on_call(struct pt_regs *regs)
{
    __u64 began = bpf_ktime_get_ns();
    union call_spec spec = {.cookie = probe_cookie(regs)};
    struct process_state *state = state_of_caller(spec);
    struct call *call = state ? call_of_thread() : NULL;

    if (!state || !call)
        return 0;
    if (call_is_of_framework(spec.kind)) {
        framework_called(regs, state, spec.cookie);
    } else if (spec.flags & CALL_RECORDED) {
        launch_entered(regs, state, call, spec.cookie);
        call->counts.work += spec.kind == CALL_LAUNCH;
    } else if (spec.flags & CALL_SAMPLED) {
        call->counts.work++;
        report_sample(regs, state, true);
    } else if (spec.kind == CALL_CONTEXT_SWITCH) {
        context_switched(state, call, spec.flags, PT_REGS_PARM1(regs));
    } else if (spec.flags & CALL_ENTRY_ONLY) {
        call_without_result(regs, state, call, spec);
    } else {
        call_begins(regs, state, call, spec);
    }
    charge(state, spec, probe_cost.entry_ns, began);
    return 0;
}

static __always_inline bool moves_memory(union call_spec spec)
{
    return call_changes_ledger(spec.kind) && spec.kind != CALL_RETAIN && !call_guides_ledger(spec.kind);
}

static void call_ended(struct pt_regs *regs, struct process_state *state, struct call *call, __s32 code,
                       __u32 moment)
{
    union call_spec spec = {.cookie = call->cookie};
    __u64 now = bpf_ktime_get_ns();
    bool is_out_of_memory = code && (spec.kind == CALL_ALLOC || spec.kind == CALL_CONTEXT_OPEN) &&
                            failure_classify(spec.cookie, code) == CODE_OUT_OF_MEMORY;

    if (spec.kind == CALL_QUERY)
        return query_ended(call, spec, code);
    count_call(state, spec);
    call->counts.work += !code && is_work(spec);
    if (moves_memory(spec))
        atomic_add(&state->memory.driver_ns, now - call->since_ns);
    if (is_out_of_memory || spec.kind == CALL_DUMP_ON ||
        (moves_memory(spec) && spec.kind != CALL_UNMAP && !code))
        call->site = site_of_call(regs, moment);
    if (spec.kind == CALL_ALLOC && !code && state->was_reset)
        failure_note_success();

    if (is_out_of_memory)
        ledger_alloc_failed(code);
    else if (spec.kind == CALL_DUMP_ON || spec.kind == CALL_DUMP_OFF || spec.kind == CALL_DUMP_OWNER_END)
        overflow_switched(code);
    else if (spec.kind == CALL_NAMING)
        launch_kernel_named(state, code ? NULL : call);
    else if (call_changes_ledger(spec.kind) || spec.kind == CALL_CAPACITY)
        ledger_call_ended(code);
    else if (code)
        return;
    else if (call_is_startup(spec.kind))
        init_succeeded(state, call, now);
    else if (spec.kind == CALL_SUSPEND || spec.kind == CALL_RESUME)
        event_send_plain(spec.kind == CALL_SUSPEND ? EVENT_SUSPENDS : EVENT_RESUMES, (__s32)call->args[0]);
}

static bool is_sample_wanted(__u32 pid, __u64 site)
{
    __u64 *wanted = bpf_map_lookup_elem(&sample_requests, &pid);

    return wanted && (!*wanted || *wanted == site) && !bpf_map_delete_elem(&sample_requests, &pid);
}

static __always_inline void wait_ended(struct pt_regs *regs, struct process_state *state, struct call *call,
                                       union call_spec spec, __s32 code)
{
    if (spec.kind != CALL_INNER_SYNC) {
        bool has_worked = !code || failure_classify(spec.cookie, code) == CODE_OVERFLOW;

        count_call(state, spec);
        state->progress += !code;
        if (!code)
            state->progress_ns = bpf_ktime_get_ns();
        call->counts.work += has_worked;
        call->counts.failed_waits += !has_worked;
    }
    if (code)
        return;
    if (state->was_reset)
        failure_note_success();
    if (spec.flags & CALL_RECORDED)
        launch_wait_succeeded(state, call);
    if (spec.flags & CALL_SAMPLED)
        report_sample(regs, state, false);
}

/* A return probe takes a trap at the call's entry too. on_call() has charged that one, if it ran. */
static __always_inline __u64 trap_cost_of_result(union call_spec spec, bool has_entry_probe)
{
    if (spec.flags & CALL_AT_RESULT)
        return probe_cost.entry_ns;
    return probe_cost.return_ns - (has_entry_probe ? probe_cost.entry_ns : 0);
}

static __always_inline void take_result(struct pt_regs *regs, union call_spec spec, __u32 pid, __u64 began)
{
    __s32 code = (__s32)PT_REGS_RC(regs);
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    struct call *call = state ? call_of_thread() : NULL;
    bool has_entry_probe = false;
    __u64 site = 0;

    if (!state || !call)
        return;
    if (spec.flags & CALL_CONFIRMS) {
        if (!code || failure_classify(spec.cookie, code) == CODE_STATUS)
            failure_disprove(state);
    } else if (call_is_wait(spec.kind)) {
        wait_ended(regs, state, call, spec, code);
    } else if (call->since_ns && (union call_spec){.cookie = call->cookie}.api == spec.api) {
        call_ended(regs, state, call, code, moment_of_result(spec));
        call->since_ns = 0;
        site = call->site;
        has_entry_probe = true;
    } else if (call_is_file_wide(spec.kind) || spec.flags & CALL_FILE_WIDE) {
        return; /* a second link on the same call */
    }
    if (has_entry_probe && !(spec.flags & CALL_AT_RESULT))
        spec.flags &= ~CALL_STEPPED;
    /* As with the failure log, calls cost nothing while the context is dead. */
    if (!(spec.flags & CALL_SAMPLED && state->faulted))
        charge(state, spec, trap_cost_of_result(spec, has_entry_probe), began);
    if (code)
        call_failed(regs, state, spec, code);
    else if (spec.kind == CALL_ALLOC && is_sample_wanted(pid, site))
        report_call(EVENT_ALLOC_SAMPLE, spec.cookie, 0, site);
}

/* Also the program of the probes with CALL_AT_RESULT, which are no return probes. */
SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
    __u64 began = bpf_ktime_get_ns();
    __u32 pid = current_pid();
    union call_spec spec = {.cookie = cookie_at_return(regs, pid)};

    if (spec.cookie)
        take_result(regs, spec, pid, began);
    return 0;
}
