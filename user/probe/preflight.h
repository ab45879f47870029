/* What the BPF programs need from this machine, found by looking and trying, never by version number. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "bpf/contract.h"

/* libbpf 1.1 and its headers predate uprobe_multi. */
#define ATTACH_TYPE_UPROBE_MULTI 48

/* Each error is one line that says what is missing and how to mend it. */
int preflight_privileges(struct error *error);
int preflight_btf(struct error *error);
/* Fills in which PID namespace the agent is in, and checks that /proc shows that one. */
int preflight_pid_namespace(struct bpf_settings *settings, struct error *error);
/* Fills in the ids by which the kernel knows the cgroup at that path. */
int preflight_cgroup(const char *path, struct bpf_settings *settings, struct error *error);
bool preflight_has_uprobe_multi(void);
/* Whether a probe may safely add to a table that grows on demand. */
bool preflight_has_bpf_allocator(void);
