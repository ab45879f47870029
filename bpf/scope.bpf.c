/* A task's ids as the agent sees them, and whether the task is in the agent's scope. */
#include "programs.h"

#define MAX_PID_LEVELS 8
#define MAX_HIERARCHIES 16
#define MAX_CGROUP_DEPTH 24
#define MAX_HELPER_DEPTH 4

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct bpf_settings settings = {};
/* With SCOPE_CGROUP, the monitored one. User space changes it if the cgroup is made again. */
__u64 cgroup_id = 0;

static struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)&pid->numbers[0] + (__u64)level * bpf_core_type_size(struct upid);
}

/* Zero for a task outside the agent's PID namespace. bpf_get_ns_current_pid_tgid() would not do: it
 * fails for tasks in namespaces below that one. */
__noinline __u32 task_visible_tid(__u64 address)
{
    struct task_struct *task = (void *)address;

    if (!settings.nested)
        return BPF_CORE_READ(task, pid);

    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 1; level < MAX_PID_LEVELS && level <= deepest; level++) {
        struct upid *upid = upid_at(pid, level);

        if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

__noinline __u32 task_innermost_tid(__u64 address)
{
    struct task_struct *task = (void *)address;
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, BPF_CORE_READ(pid, level));

    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 innermost_namespace(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, BPF_CORE_READ(pid, level));

    return BPF_CORE_READ(upid, ns, ns.inum);
}

/* The task's cgroup in the monitored cgroup's hierarchy. The list serves cgroup v1 and v2 alike. */
static __noinline struct cgroup *cgroup_of(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct list_head *head = &set->cgrp_links;
    struct list_head *node = BPF_CORE_READ(head, next);

    for (int i = 0; i < MAX_HIERARCHIES && node != head; i++) {
        struct cgrp_cset_link *link = (void *)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
        struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

        if ((__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) == settings.cgroup_hierarchy)
            return cgroup;
        node = BPF_CORE_READ(node, next);
    }
    return NULL;
}

static bool in_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = cgroup_of(task);

    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

__noinline int task_in_scope(__u64 address)
{
    struct task_struct *task = (void *)address;
    __u32 pid = visible_pid(task);

    if (!pid || pid == settings.agent_pid)
        return false;
    if (settings.scope == SCOPE_COMMAND)
        return bpf_map_lookup_elem(&command_pids, &pid) != NULL;
    return settings.scope == SCOPE_NODE || in_cgroup(task);
}

/* True for the agent's sandbox helper and its debugger, whose session's leader is the agent's child. */
__hidden bool belongs_to_agent(struct task_struct *task)
{
    struct pid *session = BPF_CORE_READ(task, signal, pids[PIDTYPE_SID]);

    for (int depth = 0; depth < MAX_HELPER_DEPTH; depth++) {
        struct task_struct *parent = BPF_CORE_READ(task, real_parent);
        __u32 pid = visible_pid(task);

        if (BPF_CORE_READ(task, group_leader, thread_pid) == session)
            return visible_pid(parent) == settings.agent_pid && !bpf_map_lookup_elem(&command_pids, &pid);
        task = parent;
    }
    return false;
}

__hidden struct mem_cgroup *memory_cgroup_of(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct mem_cgroup *group = NULL;

    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
        return NULL;

    __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);
    bpf_probe_read_kernel(&group, sizeof(void *), (void *)&set->subsys[0] + index * sizeof(void *));
    return group;
}

VERIFIED_ONCE int task_describe(struct process_ids *ids, __u64 address)
{
    if (!ids)
        return 0;

    struct task_struct *task = (void *)address;
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    struct task_struct *parent = BPF_CORE_READ(leader, real_parent);

    ids->born_ns = BPF_CORE_READ(leader, start_time);
    ids->born_boottime_ns = BPF_CORE_READ(leader, start_boottime);
    ids->pid = visible_tid(leader);
    ids->ns_pid = innermost_tid(leader);
    ids->host_pid = BPF_CORE_READ(leader, pid);
    ids->parent = visible_pid(parent);
    ids->parent_leads = BPF_CORE_READ(parent, signal, pids[PIDTYPE_PGID]) ==
                            BPF_CORE_READ(leader, signal, pids[PIDTYPE_PGID]) &&
                        in_scope(parent);
    ids->memory_cgroup = (__u64)memory_cgroup_of(task);
    ids->uid = BPF_CORE_READ(task, cred, uid.val);
    ids->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
    ids->pid_namespace = innermost_namespace(leader);
    return BPF_CORE_READ_INTO(&ids->comm, leader, comm);
}
