/* What one watched process says of itself: its step, open spans and requests. On its watch's thread only. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "detect/memory_event.h"

struct subject;
struct marks_tap;

/* The part of an update that takes no time, and is too late once the process has gone. */
void marks_tap_share(struct subject *subject);
/* Finds the marks of the subject, and does what is due. Makes the tap once there is something to tap. */
void marks_tap_update(struct subject *subject);
/* Takes the probes off a vendor's marks library; and begins afresh with them. */
void marks_tap_shed(struct subject *subject);
void marks_tap_restore(struct subject *subject);
/* Whether a newly mapped file is a reason for an update. */
bool marks_tap_wants(const char *path);
/* Whether it needs an update twice a second. */
bool marks_tap_is_busy(const struct marks_tap *tap);
/* What was open at that instant, also after the process has gone. The caller frees it; NULL for nothing. */
cJSON *marks_tap_describe(const struct subject *subject, uint64_t time);
/* The process is alive and has an incident: begins the profile that the operator's policy asks for, and names
 * it in the incident's marks, which it makes if they are NULL. */
void marks_tap_on_anomaly(struct subject *subject, cJSON **marks);
/* From now on, updates give the sink its pool events and steps in order; a NULL sink ends that, after a last
 * delivery. Returns how many were lost since the last call. */
uint64_t marks_tap_follow_memory(struct subject *subject,
                                 void (*sink)(void *context, const struct memory_event *event),
                                 void *context);
void marks_tap_close(struct subject *subject);
