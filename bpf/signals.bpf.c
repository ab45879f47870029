/* Signals: crashes, stops by someone else, and tracers. */
#include "programs.h"

#define SI_KERNEL 0x80
#define SIGNAL_UNKILLABLE 0x40
#define TRACE_SIGNAL_IGNORED 1
#define HANDLED_SLOTS 16
#define HANDLER_TIMEOUT_NS (60 * SECOND_NS)
#define REPORTER_TIMEOUT_NS (2 * SECOND_NS)
#define CRASH_SIGNALS                                                                                        \
    (1U << SIGILL | 1U << SIGTRAP | 1U << SIGABRT | 1U << SIGBUS | 1U << SIGFPE | 1U << SIGSEGV |            \
     1U << SIGSYS)

/* By tid, the latest crash signal that a thread handled. Runtimes take such signals all the time, so one is
 * reported only when the process's death shows that it mattered. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, HANDLED_SLOTS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct anomaly));
} handled_signals SEC(".maps");

static struct anomaly *slot_of(__u32 tid)
{
    __u32 slot = tid % HANDLED_SLOTS;

    return bpf_map_lookup_elem(&handled_signals, &slot);
}

static struct anomaly *handled_in(__u32 pid, __u32 tid)
{
    struct anomaly *saved = slot_of(tid);

    if (!saved || saved->header.tid != tid || saved->header.ids.pid != pid ||
        bpf_ktime_get_ns() - saved->header.time_ns > HANDLER_TIMEOUT_NS)
        return NULL;
    return saved;
}

static struct anomaly *recently_handled(__u32 tid)
{
    return handled_in(current_pid(), tid);
}

/* A signal is blocked for as long as its handler runs, unless the handler opted out. */
static bool still_in_handler(struct task_struct *task, struct anomaly *saved)
{
    return BPF_CORE_READ(task, blocked.sig[0]) >> ((saved->header.signal - 1) & 63) & 1;
}

static void send_first_signal(struct anomaly *saved)
{
    if (bpf_ringbuf_output(&faults, saved, sizeof(*saved), 0))
        count_loss(LOSS_FAULT_RING);
}

__hidden int report_unfinished_handler(struct task_struct *task)
{
    struct anomaly *saved = recently_handled(visible_tid(task));

    if (saved && still_in_handler(task, saved))
        send_first_signal(saved);
    return 0;
}

static void save_handled(struct event_header *event, struct process_state *state)
{
    struct anomaly *earlier = recently_handled(event->tid);
    struct anomaly *slot = slot_of(event->tid);
    bool reraised = earlier && event->peer == event->ids.pid && earlier->header.signal == event->signal;

    if (!slot || reraised || (earlier && still_in_handler((void *)bpf_get_current_task(), earlier)))
        return;
    anomaly_fill(slot, event);
    /* Some runtimes handle such signals all the time. */
    if (!state->signalled_tid)
        event_send_plain(EVENT_SIGNAL_HANDLED, 0);
    state->signalled_tid = event->tid;
}

static void report_fatal(struct event_header *event, struct process_state *state)
{
    if (state) {
        if (atomic_exchange(&state->crashed, 1))
            return;

        /* kill() may deliver a re-raised signal to a thread other than the one that took the original
         * signal. */
        struct anomaly *first = recently_handled(event->tid);

        if (!first)
            first = recently_handled(state->signalled_tid);
        if (first)
            send_first_signal(first);
    } else if (bpf_ringbuf_query(&faults, BPF_RB_AVAIL_DATA) >
               bpf_ringbuf_query(&faults, BPF_RB_RING_SIZE) / 4) {
        /* This process probably uses no device, and its stack must not crowd out those that do. */
        event_send(event);
        return;
    }

    struct anomaly *anomaly = anomaly_reserve(event);

    if (anomaly)
        bpf_ringbuf_submit(anomaly, 0);
}

/* siginfo numbers the sender as the receiver's namespace does, so senders are noted as they send. */
struct sender {
    __u32 pid;
    __u32 signal;
    char comm[COMM_BYTES];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, struct sender);
} senders SEC(".maps");

/* Zero, as for kill(), if there is no siginfo. */
static int code_of(void *info)
{
    struct siginfo_head head;

    bpf_probe_read_kernel(&head, sizeof(head), info);
    return head.code;
}

static bool is_crash_signal(int signal)
{
    return signal < 32 && CRASH_SIGNALS >> signal & 1;
}

SEC("raw_tp/signal_deliver")
int BPF_PROG(on_signal_deliver, int signal, void *info, struct k_sigaction *action)
{
    if (!is_crash_signal(signal))
        return 0;

    struct task_struct *task = (void *)bpf_get_current_task();
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    bool fatal = (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_DFL &&
                 !(BPF_CORE_READ(task, signal, flags) & SIGNAL_UNKILLABLE);
    struct siginfo_head head;
    struct event_header event;

    /* A process can die before user space has seen it map the driver, so any death in scope counts. */
    if (!state && !(fatal && in_scope(task)))
        return 0;

    bpf_probe_read_kernel(&head, sizeof(head), info);
    event_begin(&event, fatal ? EVENT_FATAL_SIGNAL : EVENT_FIRST_SIGNAL, task);
    event.signal = signal;
    event.code = head.code;

    /* A container's pid 1 ignores its own SIGABRT, and abort() then runs an instruction that faults. */
    struct sender *sender = bpf_map_lookup_elem(&senders, &pid);
    if (head.code == SI_KERNEL && event.ids.ns_pid == 1 && sender && sender->pid == pid &&
        sender->signal == SIGABRT) {
        event.signal = SIGABRT;
        event.code = 0;
    }
    if (event.code > 0) {
        event.address = head.address;
    } else if (sender) {
        event.peer = sender->pid;
        __builtin_memcpy(event.peer_comm, sender->comm, COMM_BYTES);
        bpf_map_delete_elem(&senders, &pid);
    }
    if (fatal)
        report_fatal(&event, state);
    else if (state)
        save_handled(&event, state);
    return 0;
}

static void note_sender(struct task_struct *from, __u32 receiver, __u32 signal)
{
    struct sender sender = {.pid = visible_pid(from), .signal = signal};

    BPF_CORE_READ_INTO(&sender.comm, from, group_leader, comm);
    bpf_map_update_elem(&senders, &receiver, &sender, BPF_ANY);
}

static bool is_crash_reporter(struct task_struct *tracer, const struct event_header *event)
{
    for (int i = 0; i < COMM_BYTES && (event->peer_comm[i] || settings.crash_reporter[i]); i++)
        if (event->peer_comm[i] != settings.crash_reporter[i])
            return false;
    return visible_pid(BPF_CORE_READ(tracer, group_leader, real_parent)) == event->ids.pid;
}

static __noinline int note_tracer(struct task_struct *task)
{
    struct task_struct *tracer = BPF_CORE_READ(task, parent);
    __u32 pid = visible_pid(task);
    __u32 tracer_pid = visible_pid(tracer);
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    __u64 now = bpf_ktime_get_ns();
    struct event_header event;

    if (!state ||
        (state->tracer_ns && (state->tracer == tracer_pid || now - state->tracer_ns < SECOND_NS / 100)) ||
        belongs_to_agent(tracer))
        return 0;
    state->tracer = tracer_pid;
    state->tracer_ns = now;
    event_begin(&event, EVENT_TRACED, task);
    event.peer = tracer_pid;
    BPF_CORE_READ_INTO(&event.peer_comm, tracer, group_leader, comm);
    if (is_crash_reporter(tracer, &event)) {
        struct anomaly *first = handled_in(pid, state->signalled_tid);
        event.flags = FROM_OWN_JOB;
        /* The reporter can also be started on request, and then no signal has come just before. */
        if (first && now - first->header.time_ns < REPORTER_TIMEOUT_NS)
            send_first_signal(first);
    }
    return event_send(&event);
}

static bool is_traced_by(struct task_struct *task, struct task_struct *tracer)
{
    return BPF_CORE_READ(task, ptrace) && BPF_CORE_READ(task, parent, tgid) == BPF_CORE_READ(tracer, tgid);
}

static bool stops_the_job(int signal, void *info, struct task_struct *task)
{
    /* Only our own hold and a ptrace attach send SIGSTOP in the kernel's name. */
    if (signal == SIGSTOP)
        return (__u64)info != SEND_SIG_PRIV;
    if (signal < SIGTSTP || signal > SIGTTOU)
        return false;

    struct sighand_struct *handlers = BPF_CORE_READ(task, sighand);
    struct k_sigaction *action =
        (void *)&handlers->action[0] + (__u64)(signal - 1) * bpf_core_type_size(struct k_sigaction);

    return (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_DFL;
}

/* Tracers show here too: PTRACE_ATTACH sends SIGSTOP, and every ptrace stop sends the tracer SIGCHLD.
 * A system-call tracepoint on ptrace would slow every system call on the node. */
SEC("raw_tp/signal_generate")
int BPF_PROG(on_signal_generate, int signal, void *info, struct task_struct *task, int group, int result)
{
    struct task_struct *current = (void *)bpf_get_current_task();

    if (signal == SIGCHLD)
        return is_traced_by(current, task) ? note_tracer(current) : 0;
    /* The kernel's own signals have no sender. */
    if (is_crash_signal(signal) && (__u64)info != SEND_SIG_PRIV && code_of(info) <= 0 && in_scope(task))
        note_sender(current, visible_pid(task), signal);
    else if (!is_crash_signal(signal) && (signal != SIGSTOP || !is_traced_by(task, current)))
        report_signal((__u64)task, signal, (__u64)info);
    if (signal < SIGCONT || signal > SIGTTOU)
        return 0;

    __u32 pid = visible_pid(task);

    if (!bpf_map_lookup_elem(&processes, &pid))
        return 0;
    if (signal == SIGCONT)
        return hold_note_continue(task, pid);
    if (is_traced_by(task, current))
        return note_tracer(task);
    if (result != TRACE_SIGNAL_IGNORED && stops_the_job(signal, info, task))
        hold_note_stop(pid, signal);
    return 0;
}
