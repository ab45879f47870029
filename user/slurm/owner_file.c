#include "slurm/owner_file.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "slurm/tools.h"

#define LOCK_TIME (2 * SECOND)

struct delivery {
    const struct job_owner *owner;
    const char *text;
    uint64_t deadline;
};

/* The process has read other users' incidents, so the owner must not be able to trace it or get its core. */
static int become(const struct job_owner *owner, const struct passwd *user)
{
    if ((user ? initgroups(user->pw_name, owner->gid) : setgroups(0, NULL)) ||
        setresgid(owner->gid, owner->gid, owner->gid) || setresuid(owner->uid, owner->uid, owner->uid) ||
        prctl(PR_SET_DUMPABLE, 0))
        return -errno;
    return 0;
}

/* Appends from several nodes overwrite each other on NFS unless each holds a lock. A file system may have no
 * locks, and the user may hold one, so the write goes ahead without it. */
static void try_to_lock(int file)
{
    struct flock whole = {.l_type = F_WRLCK};
    uint64_t deadline = clock_now() + LOCK_TIME;

    while (fcntl(file, F_SETLK, &whole) && (errno == EAGAIN || errno == EACCES) && clock_now() < deadline)
        clock_sleep(20 * MILLISECOND);
}

static bool append(const struct delivery *delivery, const char *path, int flags)
{
    AUTO_FD int file = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags, 0600);
    struct stat status;

    /* In a shared folder, another user may have made a file of that name to read what it gets. */
    if (file < 0 || fstat(file, &status) || !S_ISREG(status.st_mode) || status.st_uid != delivery->owner->uid)
        return false;
    try_to_lock(file);
    if (file_write(file, delivery->text, strlen(delivery->text)) || close(take_fd(&file)))
        return false;
    fputs(path, stdout);
    return true;
}

static bool append_in(const struct delivery *delivery, const char *directory)
{
    char path[PATH_MAX];

    if (!directory || *directory != '/')
        return false;
    snprintf(path, sizeof(path), "%s/faultline-%s.out", directory, delivery->owner->job);
    return append(delivery, path, O_CREAT | O_NOFOLLOW);
}

/* Prints the path that took the text, or why none did. */
static int deliver(void *context)
{
    const struct delivery *delivery = context;
    const struct job_owner *owner = delivery->owner;
    const struct passwd *user = getpwuid(owner->uid);
    int result = become(owner, user);
    char output[PATH_MAX];

    if (result) {
        printf("cannot become that user: %s", strerror(-result));
        return EXIT_FAILURE;
    }
    slurm_find_job_output(owner->job, clock_now() / 2 + delivery->deadline / 2, output, sizeof(output));
    if ((*output == '/' && append(delivery, output, 0)) || append_in(delivery, owner->directory) ||
        append_in(delivery, user ? user->pw_dir : NULL))
        return EXIT_SUCCESS;
    printf("that user can write neither in the job's working directory nor at home");
    return EXIT_FAILURE;
}

int owner_file_append(const struct job_owner *owner, const char *text, uint64_t deadline, struct error *error)
{
    AUTO_BUFFER struct buffer said = {0};
    int status = child_run(deliver, &(struct delivery){owner, text, deadline}, deadline, &said);

    if (status)
        return error_set(error, EIO, "cannot tell uid %u why job %s failed: %s", owner->uid, owner->job,
                         status < 0 ? strerror(-status) : said.data);
    log_line("the cause of job %s's failure is in %s", owner->job, said.data);
    return 0;
}
