/* The driver files in use on this node, each inspected once and given its file-wide probes.
 * Every function is safe on any thread, and may block. */
#pragma once

#include "base/error.h"
#include "probe/uprobe.h"
#include "vendor/vendor.h"

enum probe_depth {
    PROBES_FULL,
    PROBES_ENTRY, /* no return probes, so no results */
    PROBES_NONE,
};

enum probe_group {
    GROUP_FILE,
    GROUP_PROCESS,
    GROUP_SWITCHES,
    GROUP_TENSORS,
    GROUP_OVERFLOWS,
    GROUP_QUERIES,
    GROUP_LAUNCHES,
};

struct libraries;
struct library;

int libraries_new(struct kernel *kernel, enum probe_depth depth, struct libraries **libraries);
void libraries_free(struct libraries *libraries);

/* Probes the file for as long as the agent runs, whatever its name. Only before other threads start. */
int libraries_pin(struct libraries *libraries, const char *path, struct error *error);
/* Makes a framework count as a driver, so that one which runs on the CPU is probed too. Likewise. */
void libraries_want_frameworks(struct libraries *libraries);
/* Whether a mapping of that path may be a driver. Does not block. */
bool libraries_wants(const struct libraries *libraries, const char *path);

/* The descriptor stays the caller's. A file stays probed for a while after its last release. */
int libraries_acquire(struct libraries *libraries, int file, struct library **library, struct error *error);
void libraries_release(struct libraries *libraries, struct library *library);

/* When the file-wide probes went in. */
uint64_t library_probed_since(const struct library *library);
/* The call that is probed at that offset in the file, or NULL. */
const struct api *library_api_at(const struct library *library, uint64_t offset);
bool library_has_group(const struct library *library, enum probe_group group);

/* Some calls, by their numbers. */
struct call_set {
    bool has[MAX_APIS];
};

/* Adds the calls that it defines in their inner form, or in their public one. */
void library_list_calls(const struct library *library, bool inner, struct call_set *calls);
/* Attaches one group for one process, but for the public forms of the calls in the set, which may be NULL. */
int libraries_probe(struct libraries *libraries, struct library *library, enum probe_group group,
                    const struct call_set *except, pid_t pid, struct uprobes **uprobes);
