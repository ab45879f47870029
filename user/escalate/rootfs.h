/* The root that our own side's debugger runs in. A job can look into it through /proc, so it holds
 * nothing of the host but the debugger and the libraries that it needs, read-only. */
#pragma once

#include "base/error.h"
#include "escalate/launch.h"
#include "target/mappings.h"

/* For the launcher: moves it into a new mount namespace with that root. */
int rootfs_enter(const struct launch *launch, const struct mappings *mappings, struct error *error);
/* After entering the job's PID namespace: mounts a /proc if the job had none to lend. */
int rootfs_ensure_proc(struct error *error);
