/* The loaded BPF programs: their tracepoints, maps and iterators. Every function is safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/file.h"
#include "bpf/contract.h"
#include "kernel/owned_cookies.h"

enum attach_method {
    ATTACH_AUTO,
    ATTACH_MULTI,
    ATTACH_PERF,
};

struct kernel_options {
    enum scope_kind scope;
    const char *cgroup; /* its directory, for SCOPE_CGROUP */
    enum attach_method method;
    bool is_basic;           /* loads the programs for older kernels, even where the full ones would load */
    bool preallocates;       /* allocates the tables up front, even where the kernel does not need that */
    bool skips_sigbus_files; /* even where the kernel could name them */
    uint32_t max_blocks;     /* live allocations of one process */
    uint64_t overflow_slice;
    bool records_launches;
    bool records; /* sends a memory record for every allocation, through larger rings */
};

/* What the guard needs, and keeps open so that it works on when the agent is gone. */
struct hold_fds {
    int armed, held, stopped, lease, guard_wakeup;
    int exit_link, signal_link;
};

struct kernel;

int kernel_new(const struct kernel_options *options, struct kernel **kernel, struct error *error);
void kernel_free(struct kernel *kernel);

/* Whether the programs for older kernels are the ones loaded; see bpf/portable.h. */
bool kernel_is_basic(const struct kernel *kernel);
enum attach_method kernel_attach_method(const struct kernel *kernel);
/* NULL unless the method is ATTACH_PERF. */
struct owned_cookies *kernel_owned_cookies(const struct kernel *kernel);
/* Find a program, a map or a map's descriptor by its name in bpf/. */
const struct bpf_program *kernel_program(const struct kernel *kernel, const char *name);
const struct bpf_map *kernel_find_map(const struct kernel *kernel, const char *name);
int kernel_map(const struct kernel *kernel, const char *name);
struct hold_fds kernel_hold_fds(const struct kernel *kernel);

enum cgroup_change {
    CGROUP_SAME,
    CGROUP_GONE,
    CGROUP_NEW,
};

/* Makes SCOPE_CGROUP whichever cgroup is at that path now. */
enum cgroup_change kernel_follow_cgroup(struct kernel *kernel, const char *path);

/* Puts a command, and from then on its descendants, into SCOPE_COMMAND. */
int kernel_add_command(struct kernel *kernel, uint32_t pid);

/* Gives the process a row unless it has one. A process without a row is not counted. */
int kernel_add_process(struct kernel *kernel, uint32_t pid);
int kernel_read_process(struct kernel *kernel, uint32_t pid, struct process_state *state);
/* Asks for the stacks of the process's next allocation from that allocation site, or for zero from any. */
void kernel_request_sample(struct kernel *kernel, uint32_t pid, uint64_t site);
/* Lets BPF walk the process's Python frames. */
void kernel_set_python(struct kernel *kernel, uint32_t pid, const struct python_layout *layout);

/* Makes a lookup of a fatal error's name from that range of code count as the error itself. NULL undoes
 * it. */
void kernel_set_error_checker(struct kernel *kernel, uint64_t process_key, const struct code_range *code);

/* The tail of a process's stderr is kept until it is closed, even after the process has gone. */
int kernel_open_tail(struct kernel *kernel, uint64_t process_key);
int kernel_read_tail(struct kernel *kernel, uint64_t process_key, struct stderr_ring *tail);
void kernel_close_tail(struct kernel *kernel, uint64_t process_key);

void kernel_set_probe_cost(struct kernel *kernel, const struct probe_cost *cost);

/* Whether a process outside the agent's scope has hit a file-wide probe. */
bool kernel_has_outsiders(const struct kernel *kernel);

/* Ends the window over which BPF keeps each gauge's floor. */
void kernel_end_window(struct kernel *kernel);
/* The least that the gauge was during the last whole window. */
int64_t kernel_floor_of(const struct kernel *kernel, const struct gauge *gauge);
uint64_t kernel_teardowns(const struct kernel *kernel);

/* Lists the process with that pid, or for pid 0 all in scope, as an array of struct process_ids. */
int kernel_list_processes(struct kernel *kernel, uint32_t pid, struct buffer *list);
/* Lists the process's threads as an array of struct thread_state. */
int kernel_list_threads(struct kernel *kernel, uint32_t pid, struct buffer *list);

void kernel_count_loss(struct kernel *kernel, enum loss cause, uint64_t count);
void kernel_read_losses(const struct kernel *kernel, uint64_t losses[LOSS_KINDS]);
