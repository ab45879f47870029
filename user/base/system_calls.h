/* System calls for which glibc 2.28, the oldest that the program runs with, has no function.
 * Each takes the arguments of its manual page, and returns -1 and sets errno if it fails. */
#pragma once

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* Before glibc 2.36, only the kernel's header has the flags of the newer mount calls. */
#ifndef FSOPEN_CLOEXEC
#include <linux/mount.h>
#endif
#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif

static inline int sys_pidfd_open(pid_t pid, unsigned flags)
{
    return (int)syscall(SYS_pidfd_open, pid, flags);
}

static inline int sys_pidfd_send_signal(int pidfd, int signal, void *information, unsigned flags)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, information, flags);
}

static inline int sys_close_range(unsigned first, unsigned last, unsigned flags)
{
    return (int)syscall(SYS_close_range, first, last, flags);
}

static inline int sys_open_tree(int directory, const char *path, unsigned flags)
{
    return (int)syscall(SYS_open_tree, directory, path, flags);
}

static inline int sys_move_mount(int from_directory, const char *from, int to_directory, const char *to,
                                 unsigned flags)
{
    return (int)syscall(SYS_move_mount, from_directory, from, to_directory, to, flags);
}

static inline int sys_mount_setattr(int directory, const char *path, unsigned flags,
                                    struct mount_attr *change, size_t size)
{
    return (int)syscall(SYS_mount_setattr, directory, path, flags, change, size);
}

static inline int sys_fsopen(const char *type, unsigned flags)
{
    return (int)syscall(SYS_fsopen, type, flags);
}

static inline int sys_fsconfig(int context, unsigned command, const char *key, const void *value, int extra)
{
    return (int)syscall(SYS_fsconfig, context, command, key, value, extra);
}

static inline int sys_fsmount(int context, unsigned flags, unsigned attributes)
{
    return (int)syscall(SYS_fsmount, context, flags, attributes);
}
