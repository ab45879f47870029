/* Finds the driver libraries that are installed on the agent's own side, and on the host's. */
#pragma once

/* The descriptor is closed after the call. The path is only for messages: it may not lead to the file. */
typedef void host_library_visitor(void *context, const char *path, int file);

/* Looks in LD_LIBRARY_PATH, and then in the loader's cache and the vendors' directories, both here and below
 * the host's root, which may be NULL. Visits each file once. */
void host_libraries_visit(const char *host_root, host_library_visitor *visit, void *context);
