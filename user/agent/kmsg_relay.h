/* Kubernetes lets only a privileged container open /dev/kmsg. These two helpers copy it into a FIFO from such
 * a container, so that the agent's own need not be one. Each takes the FIFO's path. */
#pragma once

#define KMSG_FIFO_HELPER "__kmsg-fifo"
#define KMSG_RELAY_HELPER "__kmsg-relay"

int kmsg_fifo_main(const char *path);
int kmsg_relay_main(const char *path);
