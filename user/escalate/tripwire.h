/* A pipe that makes the kernel send a signal when its last holder closes it or dies, even by SIGKILL. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct tripwire {
    int ends[2];
};

#define TRIPWIRE_NONE ((struct tripwire){{-1, -1}})

/* A negative owner is a process group. The wire starts out not live, and follows the process, not its pid. */
int tripwire_new(struct tripwire *wire, pid_t owner, int signal);
/* Acts on every holder's copy. */
int tripwire_set_live(const struct tripwire *wire, bool live);
/* Fires a live wire, if no one else holds it. */
void tripwire_close(struct tripwire *wire);
