/* The maps and functions that the BPF source files share; they are linked into one object. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "contract.h"
#include "portable.h"

enum {
    SIGHUP = 1,
    SIGINT = 2,
    SIGILL = 4,
    SIGTRAP = 5,
    SIGABRT = 6,
    SIGBUS = 7,
    SIGFPE = 8,
    SIGKILL = 9,
    SIGSEGV = 11,
    SIGTERM = 15,
    SIGCHLD = 17,
    SIGCONT = 18,
    SIGSTOP = 19,
    SIGTSTP = 20,
    SIGTTOU = 22,
    SIGURG = 23,
    SIGWINCH = 28,
    SIGSYS = 31,
};

#define SECOND_NS 1000000000ULL
#define CALL_ARGS 5
#define SIG_DFL 0
#define SEND_SIG_PRIV 1

#define PID_TABLE(name, value_type, entries) HASH_TABLE(name, __u32, value_type, entries)

#define RING(name, bytes)                                                                                    \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                                  \
        __uint(max_entries, bytes);                                                                          \
    } name __weak SEC(".maps")

PID_TABLE(processes, struct process_state, MAX_PROCESSES);
/* With SCOPE_COMMAND, the monitored command and its descendants. */
PID_TABLE(command_pids, __u8, 4 * MAX_PROCESSES);
RING(events, 1 << 20);
RING(faults, 8 << 20);
RING(memory_records, 1 << 20);
PID_TABLE(pythons, struct python_layout, MAX_PROCESSES);
/* By pid, an allocation site, or zero for any. The process's next allocation there is sent with its
 * stacks. */
PID_TABLE(sample_requests, __u64, 1024);

extern const volatile struct bpf_settings settings;

/* The probed call that a thread is inside, and the contexts that it has selected. */
struct call {
    __u64 cookie;
    __u64 since_ns; /* zero between calls */
    __u64 args[CALL_ARGS];
    __u64 caller_sp;
    struct thread_counts counts;
    __u64 process_key; /* of the process that `contexts` belongs to */
    __u64 contexts;    /* a stack of bytes, each a slot + 1, with the current one lowest */
    __u64 site;
    __u64 wait; /* the call's place in the launch recorder, plus 1 */
    __u64 launches_at_wait;
    struct scoped_key capture; /* the stream on which the thread began a capture; zero once it ends that */
    __u64 was_known;           /* the block that is being freed was in the ledger */
    struct range range;        /* being freed or allocated; kept here because the BPF stack is small */
};

THREAD_TABLE(calls, struct call, MAX_THREADS);
/* The lines that a thread has sent to the driver's failure log. */
THREAD_TABLE(logged_failures, struct logged_failure, MAX_THREADS / 8);

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_OWNED_COOKIES);
    __type(key, __u32);
    __type(value, __u64);
} owned_cookies __weak SEC(".maps");

/* Returns zero if the address cannot be read. */
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* An index that the caller has checked, in a register whose bound the verifier knows. Left to itself, the
 * compiler may check one copy and use another, or scale it ahead of the check. */
#define CHECKED(index, limit)                                                                                \
    ({                                                                                                       \
        __u64 checked = (index);                                                                             \
        asm volatile("if %0 < %1 goto +1; %0 = 0" : "+r"(checked) : "i"(limit));                             \
        checked;                                                                                             \
    })

/* Before Linux 6.2 a table takes no key or value from a ring, or from a global function's argument. */
#define ON_STACK(value) ((typeof(value)[]){value})

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* meter.bpf.c */
extern struct probe_cost probe_cost;
/* Charges one hit: its trap, the BPF program's time since `began`, and more if the last hit was long ago.
 * `api` may have CHARGE_MEMORY or CHARGE_NO_BUDGET added. */
#define CHARGE_MEMORY 0x100
#define CHARGE_NO_BUDGET 0x200
int meter_charge(struct process_state *state, __u32 api, __u64 trap_ns, __u64 began);

/* failures.bpf.c */
#define NO_EVENT 0xff
/* Returns an enum code_class. */
__u32 failure_classify(__u64 cookie, __s32 code);
/* failure_of_result() and failure_of_lookup() return the event to send with report_call(), or NO_EVENT. */
__u32 failure_of_result(__u64 cookie, __s32 code);
__u32 failure_of_lookup(struct process_state *state, __u64 cookie, __s32 code, __u64 caller);
int failure_disprove(struct process_state *state);
int failure_note_success(void);
int report_call(__u32 kind, __u64 cookie, __s32 code, __u64 site);

/* failure_log.bpf.c */
int failure_log_copy(struct logged_failure *copy);

/* launches.bpf.c */
__hidden int launch_entered(struct pt_regs *regs, struct process_state *state, struct call *call,
                            __u64 cookie);
int launch_wait_succeeded(struct process_state *state, struct call *call);
int launch_kernel_named(struct process_state *state, struct call *call);

/* scope.bpf.c. A function with loops takes a task as a number, and so is verified once: in older kernels the
 * paths of all its calls would multiply. */
__u32 task_visible_tid(__u64 address);
__u32 task_innermost_tid(__u64 address);
int task_in_scope(__u64 address);
int task_describe(struct process_ids *ids, __u64 address);
__hidden struct mem_cgroup *memory_cgroup_of(struct task_struct *task);
#define visible_tid(task) task_visible_tid((__u64)(task))
#define in_scope(task) task_in_scope((__u64)(task))
#define describe(ids, task) task_describe(ids, (__u64)(task))
#define innermost_tid(task) task_innermost_tid((__u64)(task))
__hidden bool belongs_to_agent(struct task_struct *task);

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return visible_tid(BPF_CORE_READ(task, group_leader));
}

static __always_inline __u32 current_pid(void)
{
    return settings.nested ? visible_pid((void *)bpf_get_current_task()) : current_tgid();
}

/* A function that is called at several depths takes only numbers, and finds the process and the call itself;
 * see tests/check_call_depths.py. */
static __always_inline struct process_state *current_state(void)
{
    return bpf_map_lookup_elem(&processes, ON_STACK(current_pid()));
}

/* The cookie of a return probe, or zero if the probe was attached for another process. */
static __always_inline __u64 cookie_at_return(struct pt_regs *regs, __u32 pid)
{
    union owned_cookie cookie = {.whole = probe_cookie(regs)};

    if (!settings.has_owned_cookies)
        return cookie.whole;

    __u64 *real = bpf_map_lookup_elem(&owned_cookies, ON_STACK(cookie.index));

    return real && (!cookie.owner || cookie.owner == pid) ? *real : 0;
}

/* events.bpf.c */
int count_loss(__u32 cause);
__hidden int event_begin(struct event_header *event, __u32 kind, struct task_struct *task);
__hidden int event_send(struct event_header *event);
int event_send_about(__u32 kind, __s32 code, __u64 address);
#define event_send_plain(kind, code) event_send_about(kind, code, 0)
__hidden int describe_thread(struct thread_state *thread, struct task_struct *task, struct pt_regs *regs);
__hidden int snapshot_fill(struct snapshot *snapshot, __u64 pages);
__hidden int anomaly_fill(struct anomaly *anomaly, struct event_header *event);

/* Functions that reserve room in a ring are inline, so that the result is checked for NULL only once. After a
 * second check, the verifier of Linux 6.1 takes the room to be leaked. The caller submits the result. */
static __always_inline struct summary *summary_reserve(__u32 kind, struct task_struct *task,
                                                       struct process_state *state)
{
    struct summary *summary = bpf_ringbuf_reserve(&events, sizeof(*summary), 0);

    if (!summary) {
        count_loss(LOSS_EVENT_RING);
        return NULL;
    }
    event_begin(&summary->header, kind, task);
    bpf_probe_read_kernel(&summary->state, sizeof(*state), state);
    return summary;
}

/* Where the ring is full, the event goes without its stack. */
static __always_inline struct anomaly *anomaly_reserve(struct event_header *event)
{
    struct anomaly *anomaly = bpf_ringbuf_reserve(&faults, sizeof(*anomaly), 0);

    if (!anomaly) {
        count_loss(LOSS_FAULT_RING);
        event_send(event);
        return NULL;
    }
    anomaly_fill(anomaly, event);
    return anomaly;
}

/* lifecycle.bpf.c */
__hidden struct process_state *process_add(__u32 pid);
/* The file-wide probes fire in every process. A process in scope gets a row here, and user space is told so
 * that it can add per-process probes. Returns NULL for a process out of scope. */
__hidden struct process_state *process_announce(__u32 pid);

/* checkpoint_tool.bpf.c */
int checkpoint_tool_note_exec(__u32 pid);
int checkpoint_tool_note_exit(__u32 pid, int wait_status);

/* hold.bpf.c */
__hidden __u32 hold_current(__u32 pid);
__hidden int hold_note_stop(__u32 pid, __u32 signal);
__hidden int hold_note_continue(struct task_struct *task, __u32 pid);
__hidden int hold_note_exit(__u32 pid);

/* signals.bpf.c */
__hidden int report_unfinished_handler(struct task_struct *task);

/* endings.bpf.c */
int report_signal(__u64 address, int signal, __u64 info);
__hidden __u32 ending_flags(struct task_struct *task);

/* stderr.bpf.c */
int stderr_ring_add(struct stderr_ring *tail, __u64 text, __u64 size, int from_user);
__hidden int stderr_note_fork(struct process_state *origin, struct task_struct *parent,
                              struct task_struct *child);

/* terminal.bpf.c */
__hidden int terminal_note_exit(struct process_state *state);

/* mapped_file.bpf.c */
int describe_mapped_file(struct mapped_file *file, __u64 address);

/* python.bpf.c */
/* With for_device_error, a thread that has no frames takes the main thread's. */
__hidden int python_record(struct python_trace *trace, bool for_device_error);
__hidden int python_record_traceback(struct python_trace *trace, __u64 traceback);
/* A struct python_trace without its copies of objects. */
struct python_stack {
    struct python_layout layout;
    __u32 count, used, thread;
    struct python_frame frames[PYTHON_FRAMES];
};
_Static_assert(sizeof(struct python_stack) == __builtin_offsetof(struct python_trace, memory),
               "one begins the other");
__hidden int python_record_frames(struct python_stack *stack);
/* Returns a hash of the thread's frames, or zero if it has none. */
__u64 python_stack_key(__u32 pid);

/* sites.bpf.c */
#define HAS_RETURNED (MAX_STACK_WORDS + 1)
#define IS_AT_RESULT (2 * HAS_RETURNED)
__u64 site_of_caller(__u64 pc, __u64 sp, __u32 moment);

/* At a call's entry, `moment` is the stack_words of the probe's spec. */
static __always_inline __u64 site_of_call(struct pt_regs *regs, __u32 moment)
{
    __u32 stack_words = moment & MAX_STACK_WORDS;
    __u64 here = PT_REGS_IP(regs);

    /* Keeps the compiler from choosing between two addresses in the context, which the verifier refuses. */
    barrier_var(here);
    if (moment == HAS_RETURNED)
        return site_of_caller(here, PT_REGS_SP(regs), moment);
    return site_of_caller(RETURN_ADDRESS(regs, stack_words), CALLER_SP(regs, stack_words), moment);
}

static __always_inline __u32 moment_of_result(union call_spec spec)
{
    return spec.flags & CALL_AT_RESULT ? spec.stack_words | IS_AT_RESULT : HAS_RETURNED;
}

/* contexts.bpf.c */
int context_opened(void);
int context_closes(void);
int context_green_call_succeeded(void);
int context_switched(struct process_state *state, struct call *call, __u32 flags, __u64 handle);
/* Sets call->range.owner, which says where the call's memory is counted. */
int context_find_owner(void);
/* These two return the account of a context's device, or ACCOUNT_UNKNOWN. */
__u32 context_current_account(struct process_state *state, struct call *call);
__u32 context_account(struct process_state *state, __u64 handle);

/* Returns the account of the device that the call's arguments name. */
static __always_inline __u32 call_account(struct call *call)
{
    __u64 index = (union call_spec){.cookie = call->cookie}.device_arg;
    __u32 device = index < CALL_ARGS ? call->args[CHECKED(index, CALL_ARGS)] : ACCOUNT_UNKNOWN;

    return device < MAX_DEVICES ? device : ACCOUNT_UNKNOWN;
}

/* streams.bpf.c */
int stream_call_ended(__s32 code);
/* The account of an allocation's pool or stream, or ACCOUNT_UNKNOWN. */
__u32 stream_account(void);
/* Each says whether the block at that address is a graph's, and so no part of the ledger. */
int stream_allocates_for_graph(struct process_state *state, struct call *call, __u64 address);
int stream_frees_for_graph(struct process_state *state, struct call *call, __u64 address);

/* ledger.bpf.c */
int ledger_add_bytes(__u32 account, __s64 bytes);
int ledger_use_account(struct process_state *state, __u32 account);
int ledger_call_begins(void);
int ledger_call_ended(__s32 code);
int ledger_alloc_failed(__s32 code);
int ledger_report_failed_alloc(void);
/* Has the free of that block reported. Returns whether the ledger has the block. */
int ledger_flag_dump_buffer(struct process_state *state, __u64 address);

/* overflow.bpf.c */
__hidden int overflow_returned(struct pt_regs *regs, struct process_state *state, __u64 cookie, __s32 code);
int overflow_switched(__s32 code);

/* memory_records.bpf.c */
__hidden int record_begin(struct memory_record *record, struct process_state *state, __u32 kind);
__hidden int record_submit(struct memory_record *record);
/* Sends the range of the thread's call. */
int record_range(__u32 kind);

static __always_inline struct memory_record *record_reserve(struct process_state *state, __u32 kind)
{
    struct memory_record *record = bpf_ringbuf_reserve(&memory_records, sizeof(*record), 0);

    if (!record) {
        count_loss(LOSS_RECORD_RING);
        return NULL;
    }
    record_begin(record, state, kind);
    return record;
}

/* framework.bpf.c */
__hidden int framework_called(struct pt_regs *regs, struct process_state *state, __u64 cookie);
