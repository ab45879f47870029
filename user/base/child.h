/* Runs a function in a child process that is given up at a deadline, for work that may block for ever, as on
 * a dead mount. Only for programs with one thread. */
#pragma once

#include "base/file.h"

/* The function returns the child's exit status. What the child prints, on stdout and stderr, goes to `output`
 * alone, so a child that cannot be killed holds none of the caller's streams open. Returns the exit status,
 * -ETIMEDOUT, or another negative errno. */
int child_run(int (*work)(void *context), void *context, uint64_t deadline, struct buffer *output);
