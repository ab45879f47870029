/* Which incident a casualty or a line of the kernel log belongs to. */
#pragma once

#include "incident/incident.h"

/* In rising order of strength. */
enum bond {
    BOND_NONE,
    BOND_JOB,    /* it went down with another process of its job */
    BOND_DEVICE, /* its device has failed */
    BOND_WAVE,   /* it takes part in the same stall */
    BOND_SELF,   /* an earlier version of it is there */
};

enum bond joining_casualty(const struct incident *incident, const struct casualty *casualty);
/* For an entry of the device's own, or one that is context. */
enum bond joining_entry(const struct incident *incident, const struct log_entry *entry);
