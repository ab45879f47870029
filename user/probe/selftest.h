/* Tries the probes on a throwaway child before any job meets them. */
#pragma once

#include "base/error.h"
#include "probe/kernel.h"

/* From Linux 6.11 a return probe makes a system call, for which some kernels let seccomp kill the process.
 * Fails on those. The caller frees the probes, which takes time that start-up need not wait for. */
struct uprobes;
int selftest_return_probes(struct kernel *kernel, struct uprobes **leftover, struct error *error);

/* Fills in what a probed call costs on this machine. The caller frees the probes. */
int selftest_cost(struct kernel *kernel, bool with_return, struct tariff *tariff, struct uprobes **leftover,
                  struct error *error);

#define SELFTEST_HELPER "__selftest"
int selftest_helper_main(const char *argument);
