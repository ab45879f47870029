/* The command of `run -- COMMAND`. It is forked first of all, so that it inherits nothing of the agent's,
 * and waits until the agent is watching. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct command {
    pid_t pid; /* zero if there is none, or once it has been reaped */
    int gate;
};

int command_fork(struct command *command, char **words, struct error *error);
void command_let_run(struct command *command);
/* Returns its status as a shell gives it, or -1 while it runs. */
int command_poll(struct command *command);
/* Ends a command that was never let run. */
void command_abandon(struct command *command);

/* Returns only if it cannot be run, with the status that a shell gives for that. */
int command_exec(char **words);
