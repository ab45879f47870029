#include "target/devices.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define GPU_DIRECTORY "/proc/driver/nvidia/gpus/"
#define MAX_DESCRIPTORS 8192

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

/* Replaces a number with that item of the list, unless the list is none or a word such as "all". */
static bool look_up(const char *list, char item[DEVICE_NAME_BYTES])
{
    if (!is_number(item) || !strpbrk(list, "0123456789"))
        return false;
    for (long skip = strtol(item, NULL, 10); skip > 0 && list; skip--)
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    list = list ? list + strspn(list, " ") : "";
    snprintf(item, DEVICE_NAME_BYTES, "%.*s", (int)strcspn(list, ", "), list);
    return true;
}

static bool can_reach(const struct target *target, const char *information)
{
    const char *minor = strstr(information, "Device Minor:");
    char path[32];

    snprintf(path, sizeof(path), "dev/nvidia%ld", minor ? strtol(strchr(minor, ':') + 1, NULL, 10) : -1);
    AUTO_FD int location = file_locate_in_root(target->root, path);
    return location >= 0;
}

/* CUDA counts the GPUs that a process can reach, in PCI order where they are of one model. */
static bool find_gpu(const struct target *target, const char *item, char name[DEVICE_NAME_BYTES])
{
    long skip = is_number(item) ? strtol(item, NULL, 10) : -1;
    bool found = false;
    glob_t gpus;

    if (!*item || glob(GPU_DIRECTORY "*/information", 0, NULL, &gpus))
        return false;
    for (size_t i = 0; i < gpus.gl_pathc && !found; i++) {
        AUTO_BUFFER struct buffer text = {0};
        const char *address = gpus.gl_pathv[i] + strlen(GPU_DIRECTORY);
        if (file_read(AT_FDCWD, gpus.gl_pathv[i], 1 << 16, &text))
            continue;
        found =
            is_number(item) ? can_reach(target, text.data) && skip-- == 0 : strstr(text.data, item) != NULL;
        if (found)
            snprintf(name, DEVICE_NAME_BYTES, "%.*s", (int)strcspn(address, "."), address);
    }
    globfree(&gpus);
    return found;
}

void devices_name(const struct target *target, unsigned ordinal, char name[DEVICE_NAME_BYTES])
{
    const struct identity *identity = &target->identity;
    char item[DEVICE_NAME_BYTES];

    snprintf(item, sizeof(item), "%u", ordinal);
    look_up(identity->visible_devices, item);
    if (find_gpu(target, item, name))
        return;
    /* Every container has a device 0. */
    bool is_nodes_own = !*identity->container || !is_number(item) || look_up(identity->granted_devices, item);
    snprintf(name, DEVICE_NAME_BYTES, is_nodes_own && *item ? "#%s" : "%.0s", item);
}

bool devices_is_pci_name(const char *name)
{
    return *name && *name != '#';
}

bool devices_are_open(const struct target *target)
{
    DIR *directory = file_list(target->proc, "fd");
    bool found = false;
    struct dirent *entry;

    if (!directory)
        return false;

    for (size_t seen = 0; !found && seen < MAX_DESCRIPTORS && (entry = readdir(directory)); seen++) {
        char path[16] = "";
        found = readlinkat(dirfd(directory), entry->d_name, path, sizeof(path) - 1) > 0 &&
                text_starts(path, "/dev/nvidia");
    }
    closedir(directory);
    return found;
}
