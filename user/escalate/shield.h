/* The seccomp filter that protects the target from its debugger: cuda-gdb kills a process whose device
 * it fails to attach to. */
#pragma once

#include "escalate/launch.h"

/* Returns nonzero with errno set. */
int shield_install(const struct launch *launch);
