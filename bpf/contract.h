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
#define STDERR_TAIL 4096
/* Flips a ledger into the key of its stdout's tail. */
#define STDOUT_TAIL (1ULL << 15)
#define PYTHON_FRAMES 40
#define PYTHON_MEMORY 32768
#define PYTHON_REGION 8192
#define PYTHON_CODE_BYTES 160
#define PATH_PARTS 8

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
    CALL_SUSPEND, /* a checkpoint tool blocks another process's calls */
    CALL_RESUME,
    CALL_ERROR_STRING, /* up to here, probed for a whole file; from here on, for one process */
    CALL_ALLOC,
    CALL_FREE,
    CALL_SYNC, /* this and the next need no entry probe: only their results matter */
    CALL_COPY,
    CALL_QUERY, /* this and the next are probed only in a process that has gone silent */
    CALL_LAUNCH,
};

enum call_flag {
    CALL_HOST_MEMORY = 1 << 0,
    CALL_HANDLE = 1 << 1,     /* names the memory by a handle, not by an address */
    CALL_PITCHED = 1 << 2,    /* the size is *argument 1 times argument 3 */
    CALL_NARROW = 1 << 3,     /* sizes and device addresses have 32 bits */
    CALL_ENTRY_ONLY = 1 << 4, /* no return probe follows */
    CALL_BUSY_IF_0 = 1 << 5,  /* a query that answers through argument 1 */
    CALL_BUSY_IF_1 = 1 << 6,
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

/* Where a CPython keeps what a stack walk needs. All but the first three are offsets in its structs. */
struct python_layout {
    __u64 runtime;
    __u64 code_type;
    __u32 minor;
    __u32 first_interpreter, next_interpreter, first_thread;
    __u32 next_thread, thread_id, frame, cframe; /* the last is for 3.11 and 3.12 */
    __u32 caller, code, instruction, owner;
    __u32 file, name, lines, first_line, bytecode;
    __u32 ascii_text, compact_text;
};

/* These have not moved from 3.9 to 3.14. */
enum {
    PY_TYPE = 8,
    PY_LENGTH = 16,
    PY_TEXT_STATE = 32,
    PY_BYTES = 32
};
enum {
    PY_TEXT_KIND_SHIFT = 2,
    PY_TEXT_COMPACT = 1 << 5,
    PY_TEXT_ASCII = 1 << 6,
    PY_FIRST_C_OWNER = 3
};

struct python_frame {
    __u64 code;
    __u64 instruction;
};

/* A thread's frames, with copies of the objects that they point to, for when the process is gone. */
struct python_trace {
    struct python_layout layout; /* runtime is zero if there is no trace */
    __u32 count;
    __u32 used;
    struct python_frame frames[PYTHON_FRAMES];
    __u8 memory[PYTHON_MEMORY + PYTHON_REGION + 16]; /* each region is its address, its size and its bytes */
};

/* The last that a process wrote to descriptor 2, as a ring. The second half is room for the verifier. */
struct stderr_tail {
    __u64 written;
    __u64 writes; /* to any descriptor */
    __u64 counted_since_ns;
    char text[2 * STDERR_TAIL];
};

/* The file behind a faulting address. */
struct mapped_file {
    __u64 offset;
    __u64 size;
    __u64 capacity_pages; /* of a tmpfs */
    __u32 parts;
    __u32 parts_in_mount;
    char file_system[16];
    char names[PATH_PARTS][48]; /* the last component first */
};

struct range_key {
    __u64 ledger; /* process_state.ledger */
    __u64 address;
    __u64 flags; /* CALL_HANDLE or 0 */
};

struct range {
    __u64 address;
    __u64 size;
    __u64 time_ns;              /* of the allocation while live, of the free afterwards */
    __u64 caller;               /* return address of that call */
    __u64 flags;                /* enum call_flag */
    struct python_frame python; /* that made that call */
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
    __u64 launches;     /* while they were probed */
    __u64 busy_answers; /* from queries, likewise */
    __u64 signalled_ns;
    __u64 tracer_ns;
    __u64 freed_count;
    __u32 forked_from; /* the nearest ancestor whose mappings user space knows */
    __u32 announced;
    __u32 failed_init; /* api + 1 of an init call that failed and has not succeeded since */
    __u32 failed_inits;
    __u32 device; /* ordinal + 1 */
    __u32 tracer;
    __u32 signalled_tid;
    __u32 last_signal;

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
    LOSS_MAPPING_RING, /* this and the next are counted in user space */
    LOSS_KERNEL_LOG,
    LOSS_KINDS,
};

struct who {
    __u64 born_ns;
    __u64 born_boottime_ns;
    __u32 pid;
    __u32 ns_pid;
    __u32 host_pid; /* as the kernel log gives it */
    __u32 parent;
    __u32 parent_leads; /* the parent is in scope and in the same process group, as a launcher is */
    __u32 uid;
    __u32 mount_namespace;
    char comm[COMM_BYTES];
};

enum event_kind {
    EVENT_DEVICE_USE, /* the process's first init or context call */
    EVENT_ENTERED,    /* moved into the watched cgroup */
    EVENT_TRACED,     /* peer is the tracer */
    EVENT_RESUMED,    /* a hold ended */
    EVENT_NOISY,      /* a probe fires too often: on write(), or on launches if code is CALL_LAUNCH */
    EVENT_SUSPENDS,   /* code is the pid, in its own namespace, whose calls it blocks */
    EVENT_RESUMES,
    EVENT_SIGNALLED,    /* peer sent a signal that ends or stops a process */
    EVENT_EXIT,         /* code is the wait status; sent as a struct summary */
    EVENT_FAULT,        /* this and the rest are sent as a struct anomaly, if the ring has room */
    EVENT_INIT_FAILED,  /* an init or context call failed */
    EVENT_ERROR_NAMED,  /* the program asked for the name of a fatal code */
    EVENT_FIRST_SIGNAL, /* a handled signal that may be behind the fatal one or the exit that follows */
    EVENT_FATAL_SIGNAL,
    EVENT_ALLOC_SAMPLE,
};

enum event_flag {
    FROM_KERNEL = 1 << 0,
    FROM_KIN = 1 << 1, /* the process itself, a relative with a driver mapped, or one that is exiting */
    FROM_ANCESTOR = 1 << 2,
    AFTER_SIGTERM = 1 << 3, /* it or an ancestor was asked to end not long before */
    OOM_VICTIM = 1 << 4,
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
    __u32 flags;
    __u32 limit_level; /* for a SIGKILL, how many cgroups up the full one is; address is its limit in pages */
    __u32 peer;
    char peer_comm[COMM_BYTES];
};

/* A return address that a return probe replaced, and where on the stack it belongs. */
struct return_slot {
    __u64 location;
    __u64 address;
    __u64 probe; /* where the call entered */
};

enum run_state {
    RUN_AWAKE,
    RUN_ASLEEP,
    RUN_IN_IO,
    RUN_STOPPED,
    RUN_FROZEN,
};

struct thread_state {
    __u64 thread_pointer; /* pthread_self() */
    __u32 tid;
    __u32 ns_tid;
    __u32 tracer;
    __u32 run_state;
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
    struct mapped_file file;
    struct python_trace python;
};
