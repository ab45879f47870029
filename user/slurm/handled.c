#include "slurm/handled.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define REMEMBERED_FOR (31 * DAY)

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const char *state_dir, const char *action, const cJSON *incident)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s/slurm/%s-%s", state_dir, action, json_text(incident, "id"));
    return path;
}

static bool is_old(uint64_t wall_time)
{
    return wall_time + REMEMBERED_FOR < clock_to_wall(clock_now());
}

static void forget_old(const char *state_dir)
{
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/slurm", state_dir);

    DIR *folder = file_list(AT_FDCWD, path);

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!fstatat(dirfd(folder), entry->d_name, &status, 0) && is_old(status.st_mtime * SECOND))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

bool handled_has(const char *state_dir, const char *action, const cJSON *incident)
{
    return is_old(json_time(incident, "time")) || !access(path_of(state_dir, action, incident).text, F_OK);
}

int handled_add(const char *state_dir, const char *action, const cJSON *incidents)
{
    const cJSON *incident;

    forget_old(state_dir);
    cJSON_ArrayForEach (incident, incidents) {
        struct path path = path_of(state_dir, action, incident);

        file_make_parents(AT_FDCWD, path.text, 0700);
        if (mknod(path.text, S_IFREG | 0600, 0) && errno != EEXIST)
            return -errno;
    }
    return 0;
}
