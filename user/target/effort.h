/* How much a process and its descendants have done on the host: the signs of a save or a compile. */
#pragma once

#include <stdint.h>

/* Both fall when a descendant goes without being waited for. */
struct effort {
    uint64_t cpu_ns;
    uint64_t io_bytes; /* written anywhere, or read from storage */
};

/* proc is the process's directory in /proc. */
struct effort effort_read(int proc);
