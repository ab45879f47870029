/* Has another thread write the log, so that a stderr that nobody reads blocks no caller. Lines that find no
 * room to wait are dropped. Safe on any thread. */
#pragma once

#include <stdint.h>

/* A child that is forked after this must not log. */
void log_queue_start(void);
/* Waits until the lines are written, but no longer than that. */
void log_queue_flush(uint64_t timeout);
/* Flushes, and if that succeeds lets callers write their own lines again. */
void log_queue_stop(uint64_t timeout);
uint64_t log_queue_dropped(void);
