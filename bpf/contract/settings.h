/* What user space sets as it loads the programs, and the counters of what the programs lose. */
#pragma once

#include <linux/types.h>

#include "threads.h"

#define MAX_PROCESSES 8192

enum scope_kind {
    SCOPE_NODE,
    SCOPE_CGROUP,
    SCOPE_COMMAND,
};

#define TOOL_WORDS 12

/* What a word on a checkpoint tool's command line means. */
enum tool_meaning {
    TOOL_NOTHING,
    TOOL_LOCKS, /* if the tool succeeds, the process is locked afterwards */
    TOOL_UNLOCKS,
    TOOL_TOGGLES,
    TOOL_NAMES_PID,  /* the next word is the process */
    TOOL_ONLY_TELLS, /* the tool changes nothing, whatever the other words are */
};

struct tool_word {
    __u64 text; /* its first 8 bytes, padded with zeros */
    __u64 meaning;
};

/* A program that blocks another process's driver calls. */
struct checkpoint_tool {
    char name[COMM_BYTES];
    struct tool_word words[TOOL_WORDS];
};

struct bpf_settings {
    __u32 cgroup_hierarchy;
    __u32 scope;
    __u32 pid_namespace; /* the inode number of the agent's PID namespace */
    __u32 nested;        /* that namespace is not the kernel's initial one */
    __u32 agent_pid;
    __u32 page_size;
    __u64 slice_ns;                  /* overflows are counted by slices of this length */
    char crash_reporter[COMM_BYTES]; /* the name of a child that traces its crashed parent */
    __u32 max_blocks;                /* of one process */
    __u32 records;                   /* every driver allocation sends a memory record */
    __u32 skips_sigbus_files;
    __u32 has_owned_cookies; /* return probes carry a union owned_cookie */
    __u64 failure_log;       /* the union call_spec of the failure log's row in the vendors' tables */
    struct checkpoint_tool checkpoint_tool;
};

enum loss {
    LOSS_EVENT_RING,
    LOSS_FAULT_RING,
    LOSS_PROCESS_TABLE,
    LOSS_RANGE_TABLE,
    LOSS_SCOPE_TABLE,
    LOSS_CALL_STORAGE,
    LOSS_SITE_TABLE,
    LOSS_SITE_RING,
    LOSS_RECORD_RING,
    LOSS_NAME_TABLE,
    LOSS_HANDLE_TABLE,
    LOSS_PAGED_OUT,
    LOSS_MAPPING_RING, /* counted in user space */
    LOSS_KERNEL_LOG,   /* counted in user space */
    LOSS_KINDS,
};
