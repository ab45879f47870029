/* Phase 2 of `attach`: one child for each process, which attaches, waits, and stores what it caught. */
#pragma once

#include "agent/settings.h"
#include "attach/preflight.h"

/* Starts them all, and returns once each has attached or failed to. In the foreground it then waits for
 * their outcomes too, and Ctrl-C makes them detach. */
void watchers_run(struct ledger *ledger, const struct settings *settings, struct quarry *quarries,
                  size_t count);
