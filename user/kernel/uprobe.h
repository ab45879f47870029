/* A group of uprobes on one file that come and go together, by uprobe_multi or by perf events. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "kernel/programs.h"
#include "kernel/uprobe_multi.h"

/* In the order in which they go in: an entry that is seen without its result would look like a call that
 * never ends. */
enum probe_side {
    SIDE_RETURN, /* a return probe; the offset is that of the function's entry */
    SIDE_RESULT, /* a plain probe where a register holds the function's result */
    SIDE_ENTRY,
    PROBE_SIDES,
};

struct probe {
    uint64_t offset; /* in the file */
    union call_spec spec;
    enum probe_side side;
};

struct uprobes;

/* Puts the probes in one process, or in all for pid 0. */
int uprobes_new(const struct kernel *kernel, int file, const struct probe *probes, size_t count, pid_t pid,
                struct uprobes **uprobes);
/* The processor time that attaching them took; zero for NULL. It stands for what a process loses by their
 * coming and going, since the kernel holds that process's memory map for about half of each. */
uint64_t uprobes_attach_time(const struct uprobes *uprobes);
/* Blocks for about 100 ms, which is how long the kernel takes to close a link. */
void uprobes_free(struct uprobes *uprobes);
/* Frees the probes on a new thread, which is counted in *busy until it ends. Unless they are perf uprobes,
 * the job stops paying for them as soon as they begin to close. */
void uprobes_free_later(struct uprobes *uprobes, unsigned *busy);
/* Frees the groups in parallel, in about the time of one. */
void uprobes_free_all(struct uprobes **groups, size_t count);

/* The kernel removes perf uprobes one at a time, each in about 50 ms. Until then a probe still traps, but
 * runs no program. These figures are of all the perf uprobes that have been freed. */
struct perf_removals {
    uint64_t begun, ended;
    uint64_t last_ended_at;
};

struct perf_removals uprobes_perf_removals(void);

/* Attaches the named BPF program to the file. The link's path is ignored. */
int uprobes_with_program(const struct kernel *kernel, const char *program, int file, struct multi_link link,
                         struct uprobes **uprobes);
