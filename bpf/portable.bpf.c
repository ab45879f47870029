/* The functions behind portable.h. */
#include "programs.h"

/* The size of a kernel stack on both architectures, where the kernel does not say. */
#define KERNEL_STACK_BYTES 16384

__hidden struct pt_regs *user_registers(struct task_struct *task, struct task_struct *typed)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
        return (void *)bpf_task_pt_regs(typed ?: bpf_get_current_task_btf());

    /* They lie at the top of the task's kernel stack. */
    __u64 size = bpf_core_field_exists(task->stack_vm_area)
                     ? (__u64)BPF_CORE_READ(task, stack_vm_area, nr_pages) * settings.page_size
                     : KERNEL_STACK_BYTES;

    return BPF_CORE_READ(task, stack) + size - bpf_core_type_size(struct pt_regs___whole);
}

#ifdef BASIC_BPF

#define LOCK_ATTEMPTS 1024

/* A process's lock is taken while the process has a row here. */
PID_TABLE(process_locks, __u8, 4096);

/* A program cannot sleep. If the holder has been preempted, the caller goes on without the lock. */
__noinline int process_lock(void)
{
    __u32 pid = current_tgid();
    __u8 taken = 1;

    for (int i = 0; i < LOCK_ATTEMPTS; i++)
        if (!bpf_map_update_elem(&process_locks, &pid, &taken, BPF_NOEXIST))
            break;
    return 0;
}

__noinline int process_unlock(void)
{
    bpf_map_delete_elem(&process_locks, ON_STACK(current_tgid()));
    return 0;
}

/* While a perf uprobe's programs run, the thread's `vaddr` points to that probe, which keeps the path that it
 * was opened by. COOKIE_PATH_BYTES says how the path spells the cookie. */
__noinline __u64 cookie_from_path(void)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct uprobe_dispatch_data *hit = (void *)BPF_CORE_READ(task, utask, vaddr);
    __u64 words[COOKIE_PATH_BYTES / 8], cookie = 0;

    bpf_probe_read_kernel(words, sizeof(words), BPF_CORE_READ(hit, tu, filename));
#pragma unroll
    for (__u32 i = 0; i < COOKIE_PATH_BYTES / 8; i++) {
        /* '/' is odd and '.' is even. The product gathers the four bits, which are 16 apart, at its top. */
        __u64 bits = words[i] >> 8 & 0x0001000100010001;

        cookie |= bits * 0x1000200040008000 >> 60 << 4 * i;
    }
    return cookie;
}

#endif
