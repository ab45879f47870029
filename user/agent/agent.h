/* The agent: wires the parts together and runs the event loop. */
#pragma once

#include "agent/settings.h"

/* Runs until a signal or the command's end. Returns the exit status, having logged any failure. */
int agent_run(const struct settings *settings);
