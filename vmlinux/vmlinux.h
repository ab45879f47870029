/* The kernel types that the BPF programs read, with only the fields they use. CO-RE finds each field
 * by name in the running kernel, so order and padding here mean nothing. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

/* Makes bpf_tracing.h use the kernel's own register names. */
#define __VMLINUX_H__

/* The registers' layout is ABI, and stays out of CO-RE: the compiler may add a relocated offset to a
 * program's context ahead of the load, which the verifier refuses. */
#if defined(__TARGET_ARCH_x86)
#include "x86_64.h"
#elif defined(__TARGET_ARCH_arm64)
#include "aarch64.h"
#else
#error "no register definitions for this architecture"
#endif

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
    struct list_head *next;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct mnt_namespace {
    struct ns_common ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

enum pid_type {
    PIDTYPE_PGID = 2,
    PIDTYPE_SID = 3,
};

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    unsigned long sig[1];
} sigset_t;

typedef struct {
    unsigned int val;
} kuid_t;

struct cred {
    kuid_t uid;
};

struct wait_queue_head {
    struct list_head head;
};

struct wait_queue_entry {
    struct list_head entry;
};

struct wait_opts {
    int wo_flags;
    struct wait_queue_entry child_wait;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    struct uprobes_state uprobes_state;
};

struct signal_struct {
    struct mm_struct *oom_mm;
    atomic_t live;
    struct wait_queue_head wait_chldexit;
    int group_exit_code;
    unsigned long maxrss;
    unsigned int flags;
    struct pid *pids[4];
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};

enum cgroup_subsys_id {
    memory_cgrp_id,
};

struct page_counter {
    struct {
        long counter;
    } usage;
    unsigned long max;
    struct page_counter *parent;
};

struct mem_cgroup {
    struct page_counter memory;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct list_head cgrp_links;
};

struct return_instance {
    unsigned long func;
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
};

struct trace_uprobe {
    char *filename;
};

struct uprobe_dispatch_data {
    struct trace_uprobe *tu;
};

struct uprobe_task {
    unsigned long vaddr;
    struct return_instance *return_instances;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    void *d_fsdata;
};

struct file_system_type {
    const char *name;
};

struct super_block {
    struct file_system_type *s_type;
    unsigned long s_magic;
    void *s_fs_info;
};

struct shmem_sb_info {
    unsigned long max_blocks;
};

struct inode {
    struct super_block *i_sb;
    long long i_size;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct mutex {
    struct {
        long counter;
    } owner;
};

struct tty_buffer {
    struct tty_buffer *next;
    unsigned int commit;
    unsigned int read;
    unsigned char data[];
};

struct tty_bufhead {
    struct tty_buffer *head;
    struct mutex lock;
};

struct tty_port {
    struct tty_bufhead buf;
};

struct tty_ldisc_ops {
    int num;
};

struct tty_ldisc {
    struct tty_ldisc_ops *ops;
};

struct tty_struct {
    struct tty_ldisc *ldisc;
    struct tty_struct *link;
    struct tty_port *port;
    void *disc_data;
};

struct n_tty_data {
    unsigned long read_head;
    unsigned char read_buf[4096];
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_pgoff;
    struct file *vm_file;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct vm_struct {
    unsigned int nr_pages;
};

/* Only its size is used. CO-RE ignores the part of a name from its three underscores on. */
struct pt_regs___whole {
    char unused;
};

struct task_struct___before_5_14 {
    long state;
};

struct task_struct {
    void *stack;
    struct vm_struct *stack_vm_area;
    unsigned int flags;
    struct sched_entity se;
    unsigned long jobctl;
    struct thread_struct thread;
    unsigned int __state;
    unsigned int ptrace;
    struct mm_struct *mm;
    int exit_code;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    __u64 start_boottime;
    const struct cred *cred;
    char comm[16];
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    sigset_t blocked;
    struct css_set *cgroups;
    struct uprobe_task *utask;
};

struct seq_file;

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* The start of siginfo, which is fixed by the ABI of every 64-bit architecture. */
struct siginfo_head {
    int number;
    int error;
    int code;
    __u64 address;
};
