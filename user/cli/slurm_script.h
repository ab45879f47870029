/* What the commands for Slurm's epilog and health check share. Slurm holds up or drains a node whose script
 * hangs, so their work has a time limit that holds even on a dead mount. */
#pragma once

#include "cli/store_command.h"

int slurm_script_set_timeout(void *field, const char *value, struct error *error);

/* A row for the flags of a struct store_command. */
#define SLURM_SCRIPT_TIMEOUT_FLAG                                                                            \
    {                                                                                                        \
        "timeout", "DURATION", "give up after this long", slurm_script_set_timeout,                          \
            STORE_COMMAND_FIELD(timeout), .default_value = "30s"                                             \
    }

/* Returns 0, or a negative errno with the error set. It should end by the deadline. */
typedef int slurm_script_work(struct store_command *command, uint64_t deadline, struct error *error);

/* Lets a running agent store what it has seen, for a part of the time that is left. */
void slurm_script_await_agent(struct store_command *command, uint64_t deadline);
/* Does the work in a child, passes on what that logs, and returns the exit status. */
int slurm_script_run(struct store_command *command, slurm_script_work *work);
uint64_t slurm_script_deadline(const struct store_command *command);
