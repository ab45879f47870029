/* Building and sending events, with a copy of the thread's stack where something went wrong. */
#include "programs.h"

__u64 losses[LOSS_KINDS] = {};

__noinline int count_loss(__u32 cause)
{
    if (cause < LOSS_KINDS)
        atomic_add(&losses[CHECKED(cause, LOSS_KINDS)], 1);
    return 0;
}

__hidden int event_begin(struct event_header *event, __u32 kind, struct task_struct *task)
{
    __builtin_memset(event, 0, sizeof(*event));
    event->time_ns = bpf_ktime_get_ns();
    event->kind = kind;
    event->tid = visible_tid(task);
    describe(&event->ids, task);

    struct process_state *state = bpf_map_lookup_elem(&processes, ON_STACK(event->ids.pid));

    if (state)
        event->forked_from = state->forked_from;
    return 0;
}

__hidden int event_send(struct event_header *event)
{
    if (bpf_ringbuf_output(&events, event, sizeof(*event), 0))
        count_loss(LOSS_EVENT_RING);
    return 0;
}

__noinline int event_send_about(__u32 kind, __s32 code, __u64 address)
{
    struct event_header *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

    if (!event)
        return count_loss(LOSS_EVENT_RING);
    event_begin(event, kind, (void *)bpf_get_current_task());
    event->code = code;
    event->address = address;
    bpf_ringbuf_submit(event, 0);
    return 0;
}

static __u32 run_state_of(struct task_struct *task)
{
    struct task_struct___before_5_14 *old = (void *)task;
    __u32 state =
        bpf_core_field_exists(task->__state) ? BPF_CORE_READ(task, __state) : BPF_CORE_READ(old, state);

    return run_state_from(state, BPF_CORE_READ(task, flags), BPF_CORE_READ(task, jobctl));
}

__hidden int describe_thread(struct thread_state *thread, struct task_struct *task, struct pt_regs *regs)
{
    struct return_instance *pending = BPF_CORE_READ(task, utask, return_instances);

    thread->tid = visible_tid(task);
    thread->ns_tid = innermost_tid(task);
    thread->tracer = BPF_CORE_READ(task, ptrace) ? visible_pid(BPF_CORE_READ(task, parent)) : 0;
    thread->run_state = run_state_of(task);
    thread->thread_pointer = THREAD_POINTER(task);
    thread->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    thread->after_call = thread->is_at_result = 0;
    thread->run_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    BPF_CORE_READ_INTO(&thread->comm, task, comm);
    bpf_probe_read_kernel(thread->registers, sizeof(thread->registers), regs);

    /* Reads through a null pointer give zeros, which fill the unused slots. */
    for (int i = 0; i < RETURN_SLOTS; i++) {
        thread->returns[i].location = BPF_CORE_READ(pending, stack);
        thread->returns[i].address = BPF_CORE_READ(pending, orig_ret_vaddr);
        thread->returns[i].probe = BPF_CORE_READ(pending, func);
        pending = BPF_CORE_READ(pending, next);
    }
    return 0;
}

__hidden int snapshot_fill(struct snapshot *snapshot, __u64 pages)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pt_regs *regs = user_registers(task, NULL);
    __u64 base = STACK_COPY_BASE(PT_REGS_SP_CORE(regs));

    describe_thread(&snapshot->thread, task, regs);
    /* Page by page, because one absent page (a guard, the stack's end) fails a whole read. */
    snapshot->stack_base = base;
    for (__u64 page = 0; page < pages; page++)
        bpf_probe_read_user(snapshot->stack + page * STACK_PAGE, STACK_PAGE,
                            (void *)(base + page * STACK_PAGE));
    return 0;
}

__hidden int anomaly_fill(struct anomaly *anomaly, struct event_header *event)
{
    anomaly->header = *event;
    bpf_probe_read_kernel(&anomaly->state, sizeof(anomaly->state),
                          bpf_map_lookup_elem(&processes, ON_STACK(event->ids.pid)));
    anomaly->file.parts = 0;
    if (event->signal == SIGBUS && event->code > 0)
        describe_mapped_file(&anomaly->file, event->address);
    anomaly->logged.call[0] = '\0';
    python_record(&anomaly->python, event_is_driver_error(event->kind));
    return snapshot_fill(&anomaly->snapshot, STACK_PAGES);
}
