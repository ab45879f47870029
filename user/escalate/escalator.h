/* The policy of escalation: who may be held, for how long, and why not. Safe on any thread. */
#pragma once

#include "escalate/debugger.h"
#include "escalate/ladder.h"
#include "escalate/stakeout.h"

struct escalator_options {
    bool enabled;       /* some process may be held */
    unsigned steps;     /* enum ladder_step */
    unsigned pod_steps; /* those from which a pod may choose */
    uint64_t repeat_span;
    uint64_t device_pause; /* for cuda-gdb with a device, where the process is lost anyway */
    uint64_t max_pause;
    struct debugger_options debugger;
};

struct escalator;

int escalator_new(struct kernel *kernel, const struct escalator_options *options,
                  struct escalator **escalator, struct error *error);
/* Ends every hold. */
void escalator_free(struct escalator *escalator);
/* For the thread that made it, every so often. If true, all processes must be armed again. */
bool escalator_check_guard(struct escalator *escalator);
/* For the same thread. A new --max-pause waits until no debugger runs. */
int escalator_change(struct escalator *escalator, const struct escalator_options *options,
                     struct error *error);
/* Cuts running debuggers short and starts no more. */
void escalator_wind_down(struct escalator *escalator);

/* One process's standing with the guard. Start it with a ticket above all earlier ones. */
struct custody {
    uint64_t ticket;
    unsigned wished_steps; /* by its pod; zero if that does not say */
    bool armed;
    bool spared; /* not armed, because its workload is in a crash loop */
};

void escalator_arm(struct escalator *escalator, const struct target *target, struct custody *custody);
void escalator_disarm(struct escalator *escalator, const struct target *target, struct custody *custody);

/* A fault's hold, from when the agent learns of it. */
struct hold {
    struct threads threads;
    const struct stacks *stacks; /* the caller's to set, once it has taken them */
    uint64_t deadline;           /* for all work on the process */
};

/* Either waits until the process has stopped, or lets it go and says in the report why no debugger runs.
 * A true result is followed by escalator_debug(). */
bool escalator_take_over(struct escalator *escalator, const struct target *target,
                         const struct custody *custody, const struct occurrence *fault, struct hold *hold,
                         struct debugger_report *report);
/* Runs the debugger, and ends the hold. */
void escalator_debug(struct escalator *escalator, const struct target *target, const struct custody *custody,
                     const struct occurrence *fault, struct hold *hold, struct debugger_report *report);

/* With --escalate hang, runs the debugger on a process that no one has stopped. False if that is off. */
bool escalator_debug_hang(struct escalator *escalator, const struct target *target,
                          const struct custody *custody, const struct threads *threads,
                          const struct stacks *stacks, struct debugger_report *report, uint64_t *paused);

/* Attaches cuda-gdb with the device, and captures at once or else waits until then. cancel may be -1. */
void escalator_stake_out(struct escalator *escalator, const struct target *target,
                         const struct custody *custody, uint64_t until, int cancel, struct catch *catch);
void escalator_read_core(struct escalator *escalator, int core, struct catch *catch);
bool escalator_may_disturb_hangs(struct escalator *escalator, const struct custody *custody);

void escalator_note_fault(struct escalator *escalator, const struct target *target, bool has_device_state);
/* Whether its workload has had a device fault within --repeat-for. */
bool escalator_has_faulted(struct escalator *escalator, const struct target *target);
/* With --escalate repeat, until when a new process may have a debugger ahead of its fault; else zero. */
uint64_t escalator_take_repeat(struct escalator *escalator, const struct target *target,
                               const struct custody *custody);
