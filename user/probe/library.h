/* The driver files in use on this node, each inspected once and given its file-wide probes.
 * Every function is safe on any thread, and may block. */
#pragma once

#include "base/error.h"
#include "probe/library_probes.h"
#include "vendor/vendor.h"

int libraries_new(struct kernel *kernel, struct probe_policy policy, struct libraries **libraries);
void libraries_free(struct libraries *libraries);

/* Probes the file for as long as the agent runs, whatever its name. Only before other threads start. */
int libraries_pin(struct libraries *libraries, const char *path, struct error *error);
/* The same for a file that is open. The caller closes it. */
int libraries_pin_file(struct libraries *libraries, int file, struct error *error);
/* Makes a framework count as a driver, so that a job on the CPU is probed too. Only before other threads
 * start. */
void libraries_want_frameworks(struct libraries *libraries);
/* Whether a mapping of that path may be a driver. Does not block. */
bool libraries_wants(const struct libraries *libraries, const char *path);

/* The descriptor stays the caller's. A file stays probed for a while after its last release. */
int libraries_acquire(struct libraries *libraries, int file, enum file_role role, struct library **library,
                      struct error *error);
void libraries_release(struct libraries *libraries, struct library *library);

/* When the file-wide probes went in. */
uint64_t library_probed_since(const struct library *library);
/* The call whose function has that offset in the file, or NULL. */
const struct api *library_api_at(const struct library *library, uint64_t offset);
/* Where the function that has exactly the call's name begins in the file, or zero. */
uint64_t library_offset_of(const struct library *library, unsigned api);
/* Whether the file's failure log does the work of probes on its waits, so that a healthy job takes no trap.
 */
bool library_is_lean(const struct library *library);
/* Whether the results of its waits or allocations cannot be seen. */
bool library_lacks_results(const struct library *library);

/* For a driver, why its failure log is not probed, or "" if it is. NULL for any other file. */
const char *library_why_no_log(const struct library *library);

/* Adds the calls that the library defines with CALL_INNER, or those that it defines without. */
void library_list_calls(const struct library *library, bool inner, struct call_set *calls);
