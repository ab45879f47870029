/* Answers user space's questions about tasks, without stopping or tracing them. */
#include "programs.h"

/* The process asked about; zero asks list_processes for all of them. */
__u32 wanted_pid = 0;
/* Too large for the stack on arm64. User space asks one question at a time. */
static struct thread_state thread;

/* Reads the task's pointer as a plain number, which is how the shared functions take a task. */
static __always_inline struct task_struct *task_of(struct bpf_iter__task *context)
{
    struct task_struct *typed = context->task, *task = NULL;

    bpf_probe_read_kernel(&task, sizeof(void *), &typed);
    return task;
}

static bool is_wanted(struct task_struct *task)
{
    return task && BPF_CORE_READ(task, mm) && (!wanted_pid || visible_pid(task) == wanted_pid) &&
           in_scope(task);
}

SEC("iter/task")
int list_processes(struct bpf_iter__task *context)
{
    struct task_struct *task = task_of(context);
    struct process_ids ids = {};

    if (!is_wanted(task) || BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid))
        return 0;
    describe(&ids, task);
    bpf_seq_write(context->meta->seq, &ids, sizeof(ids));
    return 0;
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *typed = context->task, *task = task_of(context);

    if (!typed || !is_wanted(task))
        return 0;
    describe_thread(&thread, task, user_registers(task, typed));

    struct call *call = thread_row_of(calls, typed);

    thread.counts = call ? call->counts : (struct thread_counts){0};
    bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
    return 0;
}
