/* Turns copies of registers and stacks into frames, by the job's .eh_frame, symbols and DWARF.
 * A confined helper reads those, so the process may be gone and its files may be hostile. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "target/stack.h"
#include "target/target.h"
#include "target/threads.h"

/* For a process that is not waiting on it. */
#define UNWIND_TIME (10 * SECOND)

/* The copies' stacks come first. Then come those of the other threads, if given.
 * On failure the stacks still hold what was learned by then: at least where each thread stood. */
int unwind(const struct target *target, const struct snapshot *copies, size_t count,
           const struct threads *others, uint64_t deadline, struct stacks *stacks, struct error *error);
