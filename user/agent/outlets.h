/* Wires up all by which the agent is heard beyond its node: stdout, metrics, a webhook and Kubernetes.
 * For the event loop; the work is done on other threads. */
#pragma once

#include "agent/services.h"
#include "agent/settings.h"

struct outlets;

/* Gives the services their census. All settings that are passed here must outlive the outlets. */
int outlets_new(const struct settings *settings, struct services *services, struct outlets **outlets,
                struct error *error);
/* Once nothing more can be filed. */
void outlets_free(struct outlets *outlets);
struct docket_listener outlets_listener(struct outlets *outlets);

/* Takes a new address and webhook, or after a failure neither. */
int outlets_change(struct outlets *outlets, const struct fleet_settings *settings, struct error *error);
void outlets_note_reload(struct outlets *outlets, bool was_good);

/* These two take NULL. */
void outlets_set_ready(struct outlets *outlets);
/* Shows that the event loop turns. */
void outlets_beat(struct outlets *outlets);
