#include "export/outbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define WAITING ".json"
#define TAKEN ".sent"
#define MAX_MESSAGE (64 << 10)

struct outbox {
    int directory;
    bool is_missing;
    char path[PATH_MAX];
};

static int open_directory(const char *path)
{
    int result = file_make_parents(AT_FDCWD, path, 0700);
    int directory = result ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return result ?: directory < 0 ? -errno : directory;
}

int outbox_open(const char *state_dir, const char *name, struct outbox **outbox, struct error *error)
{
    struct outbox *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    snprintf(made->path, sizeof(made->path), "%s/outbox/%s/", state_dir, name);
    made->directory = open_directory(made->path);
    /* On a full disk, this stands for an empty directory until outbox_put() can make the real one. */
    made->is_missing = made->directory == -ENOSPC || made->directory == -EDQUOT;
    if (made->is_missing)
        made->directory = open("/dev/null", O_PATH | O_CLOEXEC);
    if (made->directory < 0) {
        int result =
            error_set(error, -made->directory, "cannot use %s: %s", made->path, strerror(-made->directory));
        free(made);
        return result;
    }
    *outbox = made;
    return 0;
}

void outbox_close(struct outbox *outbox)
{
    if (outbox)
        close_fd(&outbox->directory);
    free(outbox);
}

static bool has_ending(const char *name, const char *ending)
{
    const char *dot = strrchr(name, '.');

    return dot && strcmp(dot, ending) == 0;
}

size_t outbox_measure(struct outbox *outbox, struct outbox_message *oldest)
{
    DIR *directory = file_list(outbox->directory, ".");
    uint64_t earliest = UINT64_MAX;
    struct stat status;
    size_t count = 0;

    *oldest = (struct outbox_message){0};
    if (!directory)
        return 0;
    for (struct dirent *file; (file = readdir(directory));) {
        if (!(has_ending(file->d_name, WAITING) || has_ending(file->d_name, TAKEN)) ||
            strlen(file->d_name) >= sizeof(oldest->name) ||
            fstatat(outbox->directory, file->d_name, &status, 0) || !S_ISREG(status.st_mode))
            continue;

        uint64_t written = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
        count++;
        if (written < earliest) {
            earliest = written;
            TEXT_COPY(oldest->name, file->d_name);
        }
    }
    closedir(directory);
    /* After the clock is set back this wraps around, which makes the message due. */
    oldest->age = clock_to_wall(clock_now()) - earliest;
    return count;
}

int outbox_put(struct outbox *outbox, const char *key, const cJSON *message, struct error *error)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(message);
    AUTO_ATOMIC_FILE struct atomic_file output = {0};
    struct outbox_message oldest;
    char path[PATH_MAX];

    if (outbox->is_missing) {
        AUTO_FD int directory = open_directory(outbox->path);

        outbox->is_missing = directory < 0 || dup3(directory, outbox->directory, O_CLOEXEC) < 0;
    }
    snprintf(path, sizeof(path), "%s%s" WAITING, outbox->path, key);

    int result =
        text ? atomic_file_open(&output, path, 0600, error) : error_set(error, ENOMEM, "out of memory");
    if (result)
        return result;
    fputs(text, output.stream);
    if ((result = atomic_file_commit(&output, error)))
        return result;
    fsync(outbox->directory);
    return outbox_measure(outbox, &oldest) > OUTBOX_CAPACITY &&
           unlinkat(outbox->directory, oldest.name, 0) == 0;
}

bool outbox_lock(struct outbox *outbox)
{
    return flock(outbox->directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void outbox_unlock(struct outbox *outbox)
{
    flock(outbox->directory, LOCK_UN);
}

cJSON *outbox_take(struct outbox *outbox, struct outbox_message *entry)
{
    AUTO_BUFFER struct buffer text = {0};
    int stem = (int)(strrchr(entry->name, '.') - entry->name);
    char waiting[sizeof(entry->name)];

    /* If the message was taken before and a newer one has the same key, the newer one replaces it here. */
    snprintf(waiting, sizeof(waiting), "%.*s" WAITING, stem, entry->name);
    snprintf(entry->name, sizeof(entry->name), "%.*s" TAKEN, stem, waiting);
    if (renameat(outbox->directory, waiting, outbox->directory, entry->name) && errno != ENOENT)
        TEXT_COPY(entry->name, waiting);
    return file_read(outbox->directory, entry->name, MAX_MESSAGE, &text) ? NULL : cJSON_Parse(text.data);
}

void outbox_remove(struct outbox *outbox, const struct outbox_message *entry)
{
    unlinkat(outbox->directory, entry->name, 0);
}

void outbox_defer(struct outbox *outbox, const struct outbox_message *entry)
{
    utimensat(outbox->directory, entry->name, NULL, 0);
}
