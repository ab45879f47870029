/* Finds where in a library file to put probes. The file is a job's, so a confined helper reads it. */
#pragma once

#include "base/error.h"
#include "probe/uprobe.h"

struct sites {
    uint8_t has_inner[MAX_APIS]; /* it defines or imports the call's inner form, so its public one only
                                    forwards */
    size_t count;
    struct site items[MAX_SITES];
};

/* Fails for a file that is not a whole library for this machine, or that has no call of any vendor.
 * One that has nothing but forwarders has no sites. */
int sites_find(int file, struct sites *sites, struct error *error);

#define SITES_HELPER "__sites"
int sites_helper_main(const char *argument);
