/* Helpers: this program run again under a hidden command, for work that must be killable or confined.
 * Each has a session of its own and inherits only the descriptors that it is given. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/file.h"

#define HELPER_MAX_FDS 12

struct helper_options {
    const char *helper;   /* the name of the hidden command */
    const char *argument; /* may be NULL */
    /* fds[i] becomes descriptor i of the helper; a negative one becomes /dev/null. Give at least three. */
    int fds[HELPER_MAX_FDS];
    size_t fd_count;
    int executable; /* if above zero, a copy of this program to run in its place */
};

struct helper {
    pid_t pid; /* zero once reaped */
    int pidfd;
};

int helper_start(const struct helper_options *options, struct helper *helper);
/* The first thing that a helper does: closes every descriptor but those that it was given. Before glibc 2.34,
 * posix_spawn() cannot do that. */
void helper_close_inherited(void);
/* Returns the wait status, or -ETIMEDOUT after killing a helper that outlived the deadline. */
int helper_finish(struct helper *helper, uint64_t deadline);
/* Starts the helper with its stdout on a pipe, reads that, and returns as helper_finish() does. */
int helper_run(const struct helper_options *options, uint64_t deadline, size_t cap, struct buffer *output);

/* For a helper that is about to parse a job's file: drops all privileges, forbids new descriptors, caps its
 * memory, and has it killed when the agent dies. */
int helper_confine(uint64_t memory);

/* Starts as zeros. */
struct kill_timer {
    timer_t timer;
    int created;
};

/* Has the kernel kill the caller at the deadline, even if it is stopped. Another call moves the deadline. */
int helper_kill_self_at(struct kill_timer *timer, uint64_t deadline);
