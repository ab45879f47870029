/* Reports who ends or stops a process by signal, and whether that was planned or done by the OOM killer. */
#include "programs.h"

#define PF_EXITING 0x4
#define MAX_GENERATIONS 6
#define MAX_CGROUP_LEVELS 12
#define GRACE_NS (900 * SECOND_NS)
#define CHARGE_SLACK_PAGES 1024

/* When each process was last sent SIGTERM, with or without a driver: a container's pid 1 is often a shell. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64); /* the process's start time */
    __type(value, __u64);
} sigterm_times SEC(".maps");

static __u64 start_time_of(struct task_struct *task)
{
    return BPF_CORE_READ(task, group_leader, start_time);
}

__hidden __u32 ending_flags(struct task_struct *task)
{
    __u32 flags = BPF_CORE_READ(task, signal, oom_mm) ? OOM_VICTIM : 0;

    /* systemd takes SIGTERM as a request to run itself again. */
    for (int i = 0; i < MAX_GENERATIONS && BPF_CORE_READ(task, tgid) != 1; i++) {
        __u64 start_time = start_time_of(task);
        __u64 *when = bpf_map_lookup_elem(&sigterm_times, &start_time);
        if (when && bpf_ktime_get_ns() - *when < GRACE_NS)
            return flags | AFTER_SIGTERM;
        task = BPF_CORE_READ(task, real_parent);
    }
    return flags;
}

__noinline int task_descends_from(__u64 address, int wanted)
{
    struct task_struct *task = (void *)address;

    for (int i = 0; i < MAX_GENERATIONS; i++) {
        if (BPF_CORE_READ(task, tgid) == wanted)
            return true;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

static bool descends_from(struct task_struct *task, struct task_struct *ancestor)
{
    return task_descends_from((__u64)task, BPF_CORE_READ(ancestor, tgid));
}

/* The kernel sends its own signals in the name of whichever task is running. */
static __u32 relation(struct task_struct *sender, struct task_struct *task, bool from_kernel)
{
    __u32 pid = visible_pid(sender);
    __u32 flags = descends_from(task, sender) ? FROM_ANCESTOR : 0;
    bool is_sibling = BPF_CORE_READ(sender, real_parent, tgid) == BPF_CORE_READ(task, real_parent, tgid);

    flags |= from_kernel ? FROM_KERNEL : 0;
    if (BPF_CORE_READ(sender, flags) & PF_EXITING)
        return flags | FROM_OWN_JOB;
    if (from_kernel)
        return FROM_KERNEL;
    if (bpf_map_lookup_elem(&processes, &pid) && (flags || is_sibling || descends_from(sender, task)))
        return flags | FROM_OWN_JOB;
    return flags;
}

/* The OOM killer sends its signal before anything is freed, so the full cgroup is still at its limit. */
VERIFIED_ONCE int find_full_cgroup(struct event_header *event, __u64 address)
{
    struct task_struct *task = (void *)address;

    if (!event)
        return 0;

    struct mem_cgroup *group = memory_cgroup_of(task);
    long least_room = CHARGE_SLACK_PAGES;
    struct page_counter *counter = group ? &group->memory : NULL;
    for (__u32 level = 0; level < MAX_CGROUP_LEVELS && counter; level++) {
        long limit = (long)BPF_CORE_READ(counter, max);
        long room = limit - BPF_CORE_READ(counter, usage.counter);
        if (room < least_room) {
            least_room = room;
            event->address = limit;
            event->limit_level = level;
        }
        counter = BPF_CORE_READ(counter, parent);
    }
    return 0;
}

static bool ends_or_stops(struct task_struct *task, int signal)
{
    struct sighand_struct *handlers = BPF_CORE_READ(task, sighand);
    struct k_sigaction *action =
        (void *)&handlers->action[0] + (__u64)(signal - 1) * bpf_core_type_size(struct k_sigaction);

    return signal == SIGTERM || signal == SIGINT || (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_DFL;
}

__noinline int report_signal(__u64 address, int signal, __u64 info)
{
    struct task_struct *task = (void *)address;

    if (signal == SIGCONT || signal == SIGURG || signal == SIGWINCH || !ends_or_stops(task, signal) ||
        !in_scope(task))
        return 0;

    struct task_struct *sender = (void *)bpf_get_current_task();
    bool from_kernel = info == SEND_SIG_PRIV;
    __u32 pid = visible_pid(task);
    __u64 start_time = start_time_of(task);
    __u64 now = bpf_ktime_get_ns();
    struct event_header event;

    if (signal == SIGTERM)
        bpf_map_update_elem(&sigterm_times, &start_time, &now, BPF_ANY);
    /* A launcher or a worker has no row, but its death may still end a job, so it gets one until it exits. */
    struct process_state *state = signal == SIGKILL && BPF_CORE_READ(task, signal, live.counter)
                                      ? process_add(pid)
                                      : bpf_map_lookup_elem(&processes, &pid);
    /* A SIGSTOP in the kernel's name comes from a hold or from a tracer's attach. */
    if (!state || (signal == SIGSTOP && from_kernel) ||
        (state->last_signal == (__u32)signal && now - state->signalled_ns < SECOND_NS))
        return 0;
    state->last_signal = signal;
    state->signalled_ns = now;

    event_begin(&event, EVENT_SIGNALLED, task);
    event.signal = signal;
    event.flags = relation(sender, task, from_kernel);
    event.peer = visible_pid(sender);
    BPF_CORE_READ_INTO(&event.peer_comm, sender, group_leader, comm);
    if (signal == SIGKILL && from_kernel)
        find_full_cgroup(&event, address);
    return event_send(&event);
}
