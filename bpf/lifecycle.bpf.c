/* Keeps the process table in step with fork, exec and exit. */
#include "programs.h"

#define SIGNAL_GROUP_EXIT 0x4

static const struct process_state blank_state = {};

__hidden struct process_state *process_add(__u32 pid)
{
    bpf_map_update_elem(&processes, &pid, &blank_state, BPF_NOEXIST);

    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    if (!state)
        count_loss(LOSS_PROCESS_TABLE);
    else if (!state->process_key)
        state->process_key = bpf_ktime_get_ns() << 16 | (pid & 0xffff);
    return state;
}

__hidden struct process_state *process_announce(__u32 pid)
{
    struct process_state *state = in_scope(bpf_get_current_task()) ? process_add(pid) : NULL;

    if (state) {
        state->announced = 1;
        event_send_plain(EVENT_DEVICE_USE, 0);
    }
    return state;
}

SEC("raw_tp/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
        return 0;

    __u32 parent_pid = current_pid();
    __u32 pid = visible_tid(child);
    __u8 member = 1;

    /* A row may have been added while the previous process with this pid was exiting. */
    bpf_map_delete_elem(&processes, &pid);

    if (settings.scope == SCOPE_COMMAND && bpf_map_lookup_elem(&command_pids, &parent_pid) &&
        bpf_map_update_elem(&command_pids, &pid, &member, BPF_ANY))
        count_loss(LOSS_SCOPE_TABLE);

    /* The child has the driver mapped too. User space learns of the child only if something happens to it. */
    struct process_state *origin = bpf_map_lookup_elem(&processes, &parent_pid);
    struct process_state *state = origin ? process_add(pid) : NULL;

    if (!state)
        return 0;
    stderr_note_fork(origin, parent, child);
    state->forked_from = origin->forked_from && !origin->announced ? origin->forked_from : parent_pid;
    struct python_layout *python = bpf_map_lookup_elem(&pythons, &parent_pid);
    if (python)
        bpf_map_update_elem(&pythons, &pid, python, BPF_ANY);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int BPF_PROG(on_exec)
{
    __u32 pid = current_pid();

    bpf_map_delete_elem(&processes, &pid);
    bpf_map_delete_elem(&pythons, &pid);
    checkpoint_tool_note_exec(pid);
    return 0;
}

static int wait_status(struct task_struct *task)
{
    struct signal_struct *signal = BPF_CORE_READ(task, signal);

    if (BPF_CORE_READ(signal, flags) & SIGNAL_GROUP_EXIT)
        return BPF_CORE_READ(signal, group_exit_code);
    return BPF_CORE_READ(task, exit_code);
}

static void report_exit(struct task_struct *task, struct process_state *state)
{
    struct summary *summary = summary_reserve(EVENT_EXIT, task, state);

    if (!summary)
        return;
    summary->header.code = wait_status(task);
    summary->header.flags = ending_flags(task);
    summary->state.peak_host_pages = BPF_CORE_READ(task, signal, maxrss);
    bpf_ringbuf_submit(summary, 0);
}

SEC("raw_tp/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    thread_row_remove(calls);
    thread_row_remove(logged_failures);
    if (state && !state->crashed && wait_status(task) >> 8)
        report_unfinished_handler(task);
    if (!pid || BPF_CORE_READ(task, signal, live.counter))
        return 0;

    hold_note_exit(pid);
    checkpoint_tool_note_exit(pid, wait_status(task));
    bpf_map_delete_elem(&command_pids, &pid);
    bpf_map_delete_elem(&sample_requests, &pid);
    bpf_map_delete_elem(&pythons, &pid);
    if (state) {
        terminal_note_exit(state);
        report_exit(task, state);
        bpf_map_delete_elem(&processes, &pid);
    }
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
    struct event_header event;

    if (settings.scope != SCOPE_CGROUP || !in_scope(task))
        return 0;
    event_begin(&event, EVENT_ENTERED, task);
    return event_send(&event);
}
