/* Everything that the BPF programs and user space agree on: settings, map values and events.
 * Every pid and tid here is as the agent's PID namespace sees it; times are CLOCK_MONOTONIC. */
#pragma once

#include <linux/types.h>

#define COMM_BYTES 16
#define MAX_APIS 96
#define MAX_PROCESSES 8192
#define MAX_RANGES 131072
#define FREED_RANGES 32
#define RETURN_SLOTS 4
#define REGISTER_WORDS 21
#define STACK_PAGE 4096
#define STACK_PAGES 12
#define NO_ARG 0xff

enum scope_kind {
    SCOPE_NODE,
    SCOPE_CGROUP,
    SCOPE_COMMAND,
};

struct bpf_settings {
    __u64 cgroup_id;
    __u32 cgroup_hierarchy;
    __u32 scope;
    __u32 pid_namespace; /* inode number of the agent's */
    __u32 nested;        /* that namespace is not the kernel's first */
    __u32 agent_pid;
};

enum call_kind {
    CALL_INIT,
    CALL_CONTEXT_OPEN,
    CALL_CONTEXT_CLOSE,
    CALL_ERROR_STRING,
    CALL_ALLOC,
    CALL_FREE,
    CALL_SYNC, /* this and the next need no entry probe: only their results matter */
    CALL_COPY,
};

enum call_flag {
    CALL_HOST_MEMORY = 1 << 0,
    CALL_HANDLE = 1 << 1,     /* names the memory by a handle, not by an address */
    CALL_PITCHED = 1 << 2,    /* the size is *argument 1 times argument 3 */
    CALL_NARROW = 1 << 3,     /* sizes and device addresses have 32 bits */
    CALL_ENTRY_ONLY = 1 << 4, /* no return probe follows */
};

/* What a probed function means. It travels as the probe's cookie, so a hit needs no table. */
union call_spec {
    struct {
        __u8 api;
        __u8 vendor;
        __u8 kind;
        __u8 flags;
        __u8 device_arg;
    };
    __u64 cookie;
};

enum code_class {
    CODE_ERROR,  /* the call failed and the device is still usable */
    CODE_STATUS, /* no failure at all */
    CODE_OUT_OF_MEMORY,
    CODE_FATAL, /* the context is dead */
};

struct code_key {
    __u32 vendor;
    __s32 code;
};

struct range_key {
    __u64 ledger; /* process_state.ledger */
    __u64 address;
    __u64 flags; /* CALL_HANDLE or 0 */
};

struct range {
    __u64 address;
    __u64 size;
    __u64 time_ns; /* of the allocation while live, of the free afterwards */
    __u64 caller;  /* return address of that call */
    __u64 flags;   /* enum call_flag */
};

struct memory_counters {
    __u64 allocs;
    __u64 frees;
    __u64 allocated_bytes;
    __u64 freed_bytes;
    __u64 driver_ns; /* spent inside allocations and frees */
    __s64 live_bytes;
    __s64 peak_bytes;
};

struct process_state {
    __u64 ledger;       /* unique to one program run by one process */
    __u64 first_use_ns; /* when an init or context call first succeeded */
    __u64 progress;     /* how many synchronizes and copies have succeeded */
    __u64 faulted;
    __u64 crashed;
    __u64 suspect_ns; /* when a fatal code's name was last asked for */
    __u64 suspect_progress;
    __u64 tracer_ns;
    __u64 freed_count;
    __u32 forked_from; /* the nearest ancestor whose mappings user space knows */
    __u32 announced;
    __u32 failed_init; /* api + 1 of an init call that failed and has not succeeded since */
    __u32 failed_inits;
    __u32 device; /* ordinal + 1 */
    __u32 tracer;
    __u32 signalled_tid;

    struct memory_counters memory;
    __u64 calls[MAX_APIS];
    struct range freed[FREED_RANGES];
};

/* While now < until_ns, the guard promises to end any hold in time. */
struct lease {
    __u64 until_ns;
    __u32 guard_pid;
};

enum hold_outcome {
    HOLD_NOT_ARMED,
    HOLD_TAKEN,
    HOLD_NO_GUARD,
    HOLD_TRACED,
    HOLD_JOB_CONTROL,
    HOLD_STOPPED,
    HOLD_HANDLES_SIGCONT,
    HOLD_REFUSED,
};

enum loss {
    LOSS_EVENT_RING,
    LOSS_FAULT_RING,
    LOSS_PROCESS_TABLE,
    LOSS_RANGE_TABLE,
    LOSS_SCOPE_TABLE,
    LOSS_CALL_STORAGE,
    LOSS_MAPPING_RING, /* counted in user space */
    LOSS_KINDS,
};

struct who {
    __u64 born_ns;
    __u64 born_boottime_ns;
    __u32 pid;
    __u32 ns_pid;
    __u32 parent;
    __u32 uid;
    __u32 mount_namespace;
    char comm[COMM_BYTES];
};

enum event_kind {
    EVENT_DEVICE_USE,   /* the process's first init or context call */
    EVENT_ENTERED,      /* moved into the watched cgroup */
    EVENT_TRACED,       /* peer is the tracer */
    EVENT_RESUMED,      /* a hold ended */
    EVENT_EXIT,         /* code is the wait status; sent as a struct summary */
    EVENT_FAULT,        /* this and the rest are sent as a struct anomaly, if the ring has room */
    EVENT_INIT_FAILED,  /* an init or context call failed */
    EVENT_ERROR_NAMED,  /* the program asked for the name of a fatal code */
    EVENT_FIRST_SIGNAL, /* a handled signal that may be behind the fatal one or the exit that follows */
    EVENT_FATAL_SIGNAL,
    EVENT_ALLOC_SAMPLE,
};

struct occurrence {
    __u64 time_ns;
    __u64 address;
    struct who who;
    __u32 kind;
    __u32 tid;
    __u32 forked_from;
    __u32 api;
    __s32 code; /* a driver's result, a wait status or a signal's si_code */
    __u32 signal;
    __u32 hold;
    __u32 peer;
    char peer_comm[COMM_BYTES];
};

/* A return address that a return probe replaced, and where on the stack it belongs. */
struct return_slot {
    __u64 location;
    __u64 address;
};

struct thread_state {
    __u32 tid;
    __u32 ns_tid;
    __u32 tracer;
    __u32 stopped;
    __u32 after_call; /* the program counter is a return address */
    char comm[COMM_BYTES];
    __u64 registers[REGISTER_WORDS];
    struct return_slot returns[RETURN_SLOTS];
};

struct snapshot {
    struct thread_state thread;
    __u64 stack_base;
    __u8 stack[STACK_PAGES * STACK_PAGE];
};

struct summary {
    struct occurrence event;
    struct process_state state;
};

struct anomaly {
    struct occurrence event;
    struct process_state state;
    struct snapshot snapshot;
};
