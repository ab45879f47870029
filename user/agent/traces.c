#include "agent/traces.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define TRACES "profiles"
#define SHARE_OF_QUOTA 8
/* One for each rank of a node. */
#define AT_ONCE 8
#define MAX_FILES 256

struct shelf {
    uint64_t bytes;
    size_t count;
    char oldest[NAME_MAX + 1]; /* of those that are complete; names sort by kind, then by time */
};

static struct shelf survey(int state, uint64_t cap)
{
    DIR *directory = file_list(state, TRACES);
    struct shelf shelf = {0};
    struct stat status;

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FD int file = file_open_regular(dirfd(directory), entry->d_name);
        if (file < 0 || fstat(file, &status))
            continue;
        bool is_growing = cap && flock(file, LOCK_SH | LOCK_NB);
        shelf.bytes += is_growing ? cap : (uint64_t)status.st_size;
        shelf.count++;
        if (!is_growing && (!*shelf.oldest || strcmp(entry->d_name, shelf.oldest) < 0))
            TEXT_COPY(shelf.oldest, entry->d_name);
    }
    if (directory)
        closedir(directory);
    return shelf;
}

int traces_create(const char *state_dir, uint64_t quota, uint32_t pid, bool is_of_incident,
                  struct trace_file *file, struct error *error)
{
    uint64_t room = quota / SHARE_OF_QUOTA;
    AUTO_FD int state = open(state_dir, O_PATH | O_CLOEXEC);

    mkdirat(state, TRACES, 0700);
    AUTO_FD int directory = openat(state, TRACES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX))
        return error_errno(error, "cannot use %s/" TRACES, state_dir);
    file->cap = room / AT_ONCE;
    for (struct shelf shelf;
         shelf = survey(state, file->cap), shelf.bytes + file->cap > room || shelf.count >= MAX_FILES;) {
        if (!*shelf.oldest || unlinkat(directory, shelf.oldest, 0))
            return error_set(error, ENOSPC, "%d profiles are being written already", AT_ONCE);
        log_line("--quota pushed out the profile %s", shelf.oldest);
    }
    snprintf(file->name, sizeof(file->name), TRACES "/%s-%" PRIu64 "-%u.json",
             is_of_incident ? "incident" : "collection", clock_to_wall(clock_now()) / 1000, pid);

    AUTO_FD int fd = openat(state, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) || !(file->stream = fdopen(fd, "w")))
        return error_errno(error, "cannot write %s/%s", state_dir, file->name);
    take_fd(&fd);
    return 0;
}

void traces_discard(const char *state_dir, struct trace_file *file)
{
    AUTO_FD int state = open(state_dir, O_PATH | O_CLOEXEC);

    unlinkat(state, file->name, 0);
    fclose(file->stream);
    file->stream = NULL;
}

uint64_t traces_size(const char *state_dir)
{
    AUTO_FD int state = open(state_dir, O_PATH | O_CLOEXEC);

    return survey(state, 0).bytes;
}
