/* Attaches cuda-gdb to a process with its device, and takes the state at once or at the next exception or
 * fatal signal. Blocks; several may run at once. */
#pragma once

#include "escalate/debugger.h"

enum catch_kind {
    CATCH_NOTHING,
    CATCH_SNAPSHOT, /* taken on request, with nothing wrong in it */
    CATCH_SIGNAL,
    CATCH_EXCEPTION,
};

struct catch
{
    enum catch_kind kind;
    uint64_t time;
    uint64_t paused;
    bool has_exited;
    bool was_cancelled;
    int signal, signal_code;
    uint64_t signal_address;
    char *transcript;
    struct debugger_report report;
};

struct stakeout {
    uint64_t until;                     /* how long to wait; zero to take the state at once */
    uint64_t most_pause;                /* for the attach, and for each capture */
    bool insists_on_device;             /* do the device's attach although the process has no device open */
    void (*on_attached)(void *context); /* may be NULL */
    void *context;
};

/* The job's deadline is set here. Clear the catch whatever comes of it. */
void stakeout_run(const struct stakeout *stakeout, struct debugger_job job, const struct candidate *candidate,
                  struct catch *catch);
/* The same from a GPU core file. */
void stakeout_read_core(int core, uint64_t deadline, int cancel, const struct candidate *candidate,
                        struct catch *catch);
void catch_clear(struct catch *catch);
