/* What the BPF programs need from this machine, found by looking and trying, never by version number. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "bpf/contract.h"

/* Each error is one line that says what is missing and how to fix it. */
int kernel_features_privileges(struct error *error);
int kernel_features_btf(struct error *error);
/* Says why the kernel gave that result when the programs were loaded. */
int kernel_features_explain_refusal(int result, struct error *error);
/* Fills in which PID namespace the agent is in, and checks that /proc shows that one. */
int kernel_features_pid_namespace(struct bpf_settings *settings, struct error *error);
/* Checks that the path is a cgroup, and fills in its hierarchy. */
int kernel_features_cgroup(const char *path, struct bpf_settings *settings, struct error *error);
bool kernel_features_has_uprobe_multi(void);
/* Whether a probe may safely add to a table that grows on demand. */
bool kernel_features_has_bpf_allocator(void);
