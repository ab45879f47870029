/* Keeps the end of what a process writes to stderr. A pipe cannot be read without taking the text from its
 * reader, so it is copied at the C library's write(). */
#include "programs.h"

/* By process key. User space adds and removes the rows, so that they outlast their processes. */
HASH_TABLE(tails, __u64, struct stderr_ring, MAX_PROCESSES);
/* The keys of the processes that have the probe, and have not forked since user space last looked. */
HASH_TABLE(fork_watches, __u64, __u8, MAX_PROCESSES);

static void copy_in(struct stderr_ring *tail, __u64 place, __u64 text, __u64 size, bool from_user)
{
    barrier_var(place);
    barrier_var(size);
    if (place >= STDERR_TAIL || size > STDERR_TAIL)
        return;
    if (from_user)
        bpf_probe_read_user(tail->text + place, size, (void *)text);
    else
        bpf_probe_read_kernel(tail->text + place, size, (void *)text);
}

VERIFIED_ONCE int stderr_ring_add(struct stderr_ring *tail, __u64 text, __u64 size, int from_user)
{
    if (!tail)
        return 0;

    __u64 kept = size < STDERR_TAIL ? size : STDERR_TAIL;
    __u64 place = atomic_fetch_add(&tail->written, kept) % STDERR_TAIL;
    __u64 before_wrap = kept < STDERR_TAIL - place ? kept : STDERR_TAIL - place;

    text += size - kept;
    copy_in(tail, place, text, before_wrap, from_user);
    copy_in(tail, 0, text + before_wrap, kept - before_wrap, from_user);
    return 0;
}

/* A child with memory of its own has a copy of the breakpoint, which user space must remove. */
__hidden int stderr_note_fork(struct process_state *origin, struct task_struct *parent,
                              struct task_struct *child)
{
    if (BPF_CORE_READ(child, mm) != BPF_CORE_READ(parent, mm) &&
        !bpf_map_delete_elem(&fork_watches, &origin->process_key))
        event_send_plain(EVENT_FORKED, 0);
    return 0;
}

/* A link with a cookie of zero exists only to be closed again. */
SEC("uprobe")
int on_write(struct pt_regs *regs)
{
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    struct stderr_ring *tail = state ? bpf_map_lookup_elem(&tails, &state->process_key) : NULL;

    if (!state || !tail || !probe_cookie(regs))
        return 0;
    meter_charge(state, API_WRITE, probe_cost.entry_ns, 0);
    __u64 other = state->process_key ^ STDOUT_TAIL;
    if ((__u32)PT_REGS_PARM1(regs) != 2 &&
        ((__u32)PT_REGS_PARM1(regs) != 1 || !(tail = bpf_map_lookup_elem(&tails, &other))))
        return 0;
    stderr_ring_add(tail, PT_REGS_PARM2(regs), PT_REGS_PARM3(regs), true);
    return 0;
}
