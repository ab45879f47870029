/* Copies trees of mounts into the debugger's root, with fewer rights than they had. */
#pragma once

#include <stdint.h>

#include "base/system_calls.h"

#define MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

/* Each returns a descriptor of a tree that is not yet attached anywhere, or a negative error. */
int sandbox_mounts_clone(int directory, const char *path);
int sandbox_mounts_new_tmpfs(const char *mode, const char *size);

/* Mounts the tree at the path below `root`, which is itself mounted on top of "/". All its mounts become
 * private, and get those MOUNT_ATTR_ flags. It closes the tree, and returns a negative one as the error. */
int sandbox_mounts_attach(int root, const char *path, int tree, uint64_t attributes);
