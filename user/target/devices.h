/* Which of the node's devices a process's device number means. Nothing here calls the driver. */
#pragma once

#include "target/target.h"

#define DEVICE_NAME_BYTES 48

/* The PCI address, as Xid lines write it, where NVIDIA's driver lists its GPUs in /proc. Otherwise the
 * node's own number or UUID for it, as in "#3"; and empty if even that is unknown. */
void devices_name(const struct target *target, unsigned ordinal, char name[DEVICE_NAME_BYTES]);
bool devices_is_pci_name(const char *name);
/* Whether the process has one of NVIDIA's device files open. */
bool devices_are_open(const struct target *target);
