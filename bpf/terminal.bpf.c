/* Copies the latest output of a pseudo-terminal out of the kernel, with no probe in the process. The line
 * discipline of the master side keeps it in a ring, even after its reader has taken it. */
#include "programs.h"

#define DEVPTS_SUPER_MAGIC 0x1cd1
#define N_TTY 0
#define MAX_QUEUED_BUFFERS 64
#define ATTEMPTS 3

/* By process key. User space adds and removes the rows. */
HASH_TABLE(terminals, __u64, struct terminal, MAX_TERMINALS);

/* NULL once the master side has been closed. */
static struct tty_struct *master_of(struct dentry *dentry)
{
    struct tty_struct *slave = BPF_CORE_READ(dentry, d_fsdata);
    struct tty_struct *master = BPF_CORE_READ(slave, link);

    return BPF_CORE_READ(master, ldisc, ops, num) == N_TTY ? master : NULL;
}

/* Returns the next buffer. Not static, so that it is verified once. */
VERIFIED_ONCE __u64 terminal_copy_buffer(struct terminal_copy *copy, __u64 address)
{
    struct tty_buffer *buffer = (void *)address;
    __u32 start = BPF_CORE_READ(buffer, read), end = BPF_CORE_READ(buffer, commit);

    if (copy && start < end)
        stderr_ring_add(&copy->queued, address + bpf_core_field_offset(struct tty_buffer, data) + start,
                        end - start, false);
    return (__u64)BPF_CORE_READ(buffer, next);
}

/* No lock can be taken here, so the copy counts only if nothing moved, or was freed, while it was made. */
VERIFIED_ONCE int terminal_try_copy(struct terminal_copy *copy, __u64 dentry)
{
    if (!copy || !bpf_core_type_exists(struct n_tty_data))
        return false;

    struct tty_struct *master = master_of((void *)dentry);
    struct n_tty_data *discipline = BPF_CORE_READ(master, disc_data);
    struct tty_port *port = BPF_CORE_READ(master, port);
    struct tty_buffer *first = BPF_CORE_READ(port, buf.head);
    __u32 taken = BPF_CORE_READ(first, read);
    __u64 buffer = (__u64)first, owner = 0;

    if (!discipline || !first)
        return false;
    copy->received = BPF_CORE_READ(discipline, read_head);
    /* A mutex begins with its owner. */
    bpf_core_read(&owner, sizeof(owner), &port->buf.lock);
    copy->is_flushing = owner != 0;
    copy->queued.written = 0;
    bpf_core_read(copy->ring, sizeof(copy->ring), &discipline->read_buf);
    for (int i = 0; i < MAX_QUEUED_BUFFERS && buffer; i++)
        buffer = terminal_copy_buffer(copy, buffer);
    return master_of((void *)dentry) == master && BPF_CORE_READ(port, buf.head) == first &&
           (__u32)BPF_CORE_READ(first, read) == taken &&
           BPF_CORE_READ(discipline, read_head) == copy->received;
}

static void copy_terminal(struct terminal_copy *copy, __u64 dentry)
{
    copy->is_valid = false;
    for (int i = 0; i < ATTEMPTS && !copy->is_valid; i++)
        copy->is_valid = terminal_try_copy(copy, dentry);
}

/* The terminal may be closed, or show a shell's prompt, before user space hears of the exit. */
__hidden int terminal_note_exit(struct process_state *state)
{
    struct terminal *terminal = bpf_map_lookup_elem(&terminals, &state->process_key);

    if (terminal && terminal->dentry)
        copy_terminal(&terminal->at_exit, terminal->dentry);
    return 0;
}

/* Attached to nothing: the agent runs it on one of its own threads, with its own descriptor of the slave. */
SEC("raw_tp")
int BPF_PROG(read_terminal, __u64 process_key, __u64 descriptor)
{
    struct terminal *terminal = bpf_map_lookup_elem(&terminals, ON_STACK(process_key));
    struct task_struct *task = (void *)bpf_get_current_task();
    struct file **files = BPF_CORE_READ(task, files, fdt, fd);
    struct file *file = NULL;

    bpf_probe_read_kernel(&file, sizeof(void *), files + descriptor);
    if (!terminal || BPF_CORE_READ(file, f_inode, i_sb, s_magic) != DEVPTS_SUPER_MAGIC)
        return 0;
    terminal->dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
    copy_terminal(&terminal->now, terminal->dentry);
    return 0;
}
