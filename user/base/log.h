/* The log on stderr. Safe on any thread. */
#pragma once

#include <stdint.h>

/* Prints one line after "faultline: ", with control characters escaped. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Prints a line of any length as it is. */
void log_document(const char *text);

/* From now on another thread writes the lines, so that a stderr that nobody reads blocks no caller. Lines
 * that find no room to wait are dropped. A child that is forked later must not log. */
void log_in_background(void);
/* Waits until the lines are written, but no longer than that. */
void log_flush(uint64_t timeout);
/* Flushes, and if that succeeds lets callers write their own lines again. */
void log_stop_background(uint64_t timeout);
uint64_t log_dropped_lines(void);
