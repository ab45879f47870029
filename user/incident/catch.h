/* Makes what a debugger caught part of a casualty. */
#pragma once

#include "escalate/stakeout.h"
#include "incident/casualty.h"

/* Takes over the report. An exception makes it a device fault; and a casualty that has no stacks or no
 * cause gets the debugger's. */
void casualty_take_catch(struct casualty *casualty, struct catch *catch);
