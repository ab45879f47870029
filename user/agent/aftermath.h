/* Reads what CANN writes about a device fault: the plog, which names the kernel, and the device's core files.
 * It writes them in its own time, so this looks again until the process ends. On its watch's thread only. */
#pragma once

#include "agent/inquiry.h"

/* Whether it wants to look twice a second. */
bool aftermath_is_awaited(const struct inquiry *inquiry);
/* Does nothing unless the process has had a fault on an NPU. The last look takes whatever is there. */
void aftermath_look(struct inquiry *inquiry, bool is_last);
