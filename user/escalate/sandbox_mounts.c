#include "escalate/sandbox_mounts.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"

int sandbox_mounts_clone(int directory, const char *path)
{
    int tree =
        sys_open_tree(directory, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);

    return tree < 0 ? -errno : tree;
}

int sandbox_mounts_new_tmpfs(const char *mode, const char *size)
{
    AUTO_FD int context = sys_fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (context < 0 || sys_fsconfig(context, FSCONFIG_SET_STRING, "mode", mode, 0) ||
        sys_fsconfig(context, FSCONFIG_SET_STRING, "size", size, 0) ||
        sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -errno;

    int tree = sys_fsmount(context, FSMOUNT_CLOEXEC, MOUNT_INERT);

    return tree < 0 ? -errno : tree;
}

static int change_mount(int location, unsigned long flags)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", location);
    return mount(NULL, path, NULL, flags, NULL) ? -errno : 0;
}

/* A remount replaces a mount's flags, so it must repeat those that the mount has. */
static unsigned long remount_flags(const struct mntent *entry, uint64_t attributes)
{
    static const struct {
        const char *option;
        uint64_t attribute;
        unsigned long flag;
    } known[] = {
        {"ro", MOUNT_ATTR_RDONLY, MS_RDONLY},
        {"nosuid", MOUNT_ATTR_NOSUID, MS_NOSUID},
        {"nodev", MOUNT_ATTR_NODEV, MS_NODEV},
        {"noexec", MOUNT_ATTR_NOEXEC, MS_NOEXEC},
    };
    unsigned long flags = MS_REMOUNT | MS_BIND;

    for (size_t i = 0; i < COUNT(known); i++)
        if (attributes & known[i].attribute || hasmntopt(entry, known[i].option))
            flags |= known[i].flag;
    return flags;
}

/* Before Linux 5.12, each mount must be found by its path and changed alone. The list also has the host's own
 * mounts under the same names, and mounts that others cover; below `root` those are no mount points. Where
 * two entries have one name, ours is the later. */
static int remount_each(int root, const char *top, uint64_t attributes)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    size_t length = strlen(top);
    int top_result = -ENOENT, result = 0;

    if (!mounts)
        return -errno;
    for (struct mntent *entry; !result && (entry = getmntent(mounts));) {
        const char *path = entry->mnt_dir + 1;

        if (strncmp(path, top, length) != 0 || (path[length] && path[length] != '/'))
            continue;

        AUTO_FD int location = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
        int changed = location < 0 ? -EINVAL : change_mount(location, remount_flags(entry, attributes));

        if (!path[length])
            top_result = changed;
        else if (changed != -EINVAL)
            result = changed;
    }
    endmntent(mounts);
    return result ?: top_result;
}

/* A tree that cannot be restricted is taken away again. Only a private one can be: the unmounting of a shared
 * one would spread to the job. */
static int restrict_attached(int root, int tree, uint64_t attributes)
{
    char link[32], place[PATH_MAX] = "";
    int result = change_mount(tree, MS_REC | MS_PRIVATE);

    if (result)
        return result;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", tree);
    result =
        readlink(link, place, sizeof(place) - 1) < 0 ? -errno : remount_each(root, place + 1, attributes);
    if (result)
        umount2(link, MNT_DETACH);
    return result;
}

int sandbox_mounts_attach(int root, const char *path, int opened, uint64_t attributes)
{
    AUTO_FD int tree = opened;
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    struct stat status;

    path += strspn(path, "/");
    if (tree < 0)
        return tree;
    if (fstat(tree, &status) || file_make_parents(root, path, 0755))
        return -errno;
    if (S_ISDIR(status.st_mode) ? mkdirat(root, path, 0755) : mknodat(root, path, S_IFREG | 0444, 0))
        return errno == EEXIST ? 0 : -errno;

    int result =
        sys_mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)) ? -errno : 0;

    if (result && result != -ENOSYS)
        return result;
    if (sys_move_mount(tree, "", root, path, MOVE_MOUNT_F_EMPTY_PATH))
        return -errno;
    return result ? restrict_attached(root, tree, attributes) : 0;
}
