/* The maps and functions that the BPF source files share; they are linked into one object. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "contract.h"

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
#define SIG_DFL 0
#define SEND_SIG_PRIV 1

#define PID_TABLE(name, value_type, entries)                                                                 \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                     \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                \
        __uint(max_entries, entries);                                                                        \
        __type(key, __u32);                                                                                  \
        __type(value, value_type);                                                                           \
    } name __weak SEC(".maps")

#define RING(name, bytes)                                                                                    \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                                  \
        __uint(max_entries, bytes);                                                                          \
    } name __weak SEC(".maps")

PID_TABLE(processes, struct process_state, MAX_PROCESSES);
/* The watched command and its descendants. */
PID_TABLE(family, __u8, 4 * MAX_PROCESSES);
RING(events, 512 << 10);
RING(faults, 8 << 20);
PID_TABLE(pythons, struct python_layout, MAX_PROCESSES);

extern const volatile struct bpf_settings settings;

/* scope.bpf.c */
__hidden __u32 visible_tid(struct task_struct *task);
__hidden __u32 visible_pid(struct task_struct *task);
__hidden __u32 innermost_tid(struct task_struct *task);
/* Inline, because every probed call needs it. */
#define current_pid()                                                                                        \
    (settings.nested ? visible_pid((void *)bpf_get_current_task()) : (__u32)bpf_get_current_task_btf()->tgid)
__hidden bool in_scope(struct task_struct *task);
__hidden bool belongs_to_agent(struct task_struct *task);
__hidden int describe(struct who *who, struct task_struct *task);

/* events.bpf.c */
__hidden int count_loss(__u32 cause);
__hidden int event_begin(struct occurrence *event, __u32 kind, struct task_struct *task);
__hidden int event_send(struct occurrence *event);
__hidden int describe_thread(struct thread_state *thread, struct task_struct *task, struct pt_regs *regs);
__hidden int anomaly_fill(struct anomaly *anomaly, struct occurrence *event, struct pt_regs *regs);
__hidden struct anomaly *anomaly_reserve(struct occurrence *event, struct pt_regs *regs);

/* lifecycle.bpf.c */
__hidden struct process_state *process_add(__u32 pid);

/* hold.bpf.c */
__hidden __u32 hold_current(__u32 pid);
__hidden int hold_note_stop(__u32 pid, __u32 signal);
__hidden int hold_note_continue(struct task_struct *task, __u32 pid);
__hidden int hold_note_exit(__u32 pid);

/* signals.bpf.c */
__hidden int report_unfinished_handler(struct task_struct *task);

/* endings.bpf.c */
__hidden int report_signal(struct task_struct *task, int signal, void *info);
__hidden __u32 ending_flags(struct task_struct *task);

/* mapped_file.bpf.c */
__hidden int describe_mapped_file(struct mapped_file *file, __u64 address);

/* python.bpf.c */
__hidden int python_record(struct python_trace *trace);
__hidden int python_top_frame(struct python_frame *frame);
