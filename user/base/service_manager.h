/* What the agent tells systemd, by the protocol of sd_notify(3). */
#pragma once

/* Ends `systemctl start`, and lets the units that come after this one begin. Does nothing outside such a
 * unit. */
void service_manager_say_ready(void);
