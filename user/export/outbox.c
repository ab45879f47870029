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
#include "export/outbox_memory.h"

#define WAITING ".json"
#define TAKEN ".sent"
#define MAX_MESSAGE (64 << 10)

struct outbox {
    int directory;
    bool is_missing;
    /* Atomic. A read-only disk keeps the files that are done with, which are those written until then. */
    uint64_t done_until;
    struct outbox_memory memory;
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
    pthread_mutex_init(&made->memory.lock, NULL);
    *outbox = made;
    return 0;
}

static bool has_ending(const char *name, const char *ending)
{
    const char *dot = strrchr(name, '.');

    return dot && strcmp(dot, ending) == 0;
}

static size_t measure_files(struct outbox *outbox, struct outbox_message *oldest)
{
    DIR *directory = file_list(outbox->directory, ".");
    uint64_t done_until = __atomic_load_n(&outbox->done_until, __ATOMIC_RELAXED);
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
        if (written <= done_until && done_until)
            continue;
        count++;
        if (written < earliest) {
            earliest = written;
            TEXT_COPY(oldest->name, file->d_name);
        }
    }
    closedir(directory);
    /* After the clock is set back this wraps around, which makes the message due. */
    oldest->age = clock_to_wall(clock_now()) - earliest;
    oldest->written = earliest;
    return count;
}

size_t outbox_measure(struct outbox *outbox, struct outbox_message *oldest)
{
    struct outbox_message kept = {0};
    size_t files = measure_files(outbox, oldest);
    size_t in_memory = outbox_memory_measure(&outbox->memory, &kept);

    if (in_memory && (!files || kept.age > oldest->age))
        *oldest = kept;
    return files + in_memory;
}

static int write_file(struct outbox *outbox, const char *key, const char *text, struct error *error)
{
    AUTO_ATOMIC_FILE struct atomic_file output = {0};
    char path[PATH_MAX];

    if (outbox->is_missing) {
        AUTO_FD int directory = open_directory(outbox->path);

        outbox->is_missing = directory < 0 || dup3(directory, outbox->directory, O_CLOEXEC) < 0;
    }
    snprintf(path, sizeof(path), "%s%s" WAITING, outbox->path, key);

    int result = atomic_file_open(&output, path, 0600, error);

    if (result)
        return result;
    fputs(text, output.stream);
    if (!(result = atomic_file_commit(&output, error)))
        fsync(outbox->directory);
    return result;
}

static void remove_file(struct outbox *outbox, const char *key, const char *ending)
{
    char name[NAME_MAX + 1];

    snprintf(name, sizeof(name), "%s%s", key, ending);
    unlinkat(outbox->directory, name, 0);
}

int outbox_put(struct outbox *outbox, const char *key, const cJSON *message, struct error *error)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(message);
    struct outbox_message oldest;

    if (!text)
        return error_set(error, ENOMEM, "out of memory");
    outbox_memory_forget(&outbox->memory, key);
    if (!write_file(outbox, key, text, error))
        return measure_files(outbox, &oldest) > OUTBOX_CAPACITY &&
               unlinkat(outbox->directory, oldest.name, 0) == 0;

    int result = outbox_memory_put(&outbox->memory, key, text);

    /* An earlier message must not be delivered after this one. */
    if (result >= 0) {
        remove_file(outbox, key, WAITING);
        remove_file(outbox, key, TAKEN);
    }
    return result;
}

void outbox_close(struct outbox *outbox)
{
    struct error error;

    if (!outbox)
        return;
    while (outbox->memory.count) {
        const struct kept_message *message = outbox->memory.messages;

        if (write_file(outbox, message->key, message->text, &error))
            log_line("a message is lost: %s", error.text);
        outbox_memory_remove(&outbox->memory, message->serial);
    }
    close_fd(&outbox->directory);
    free(outbox);
}

bool outbox_lock(struct outbox *outbox)
{
    return flock(outbox->directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void outbox_unlock(struct outbox *outbox)
{
    flock(outbox->directory, LOCK_UN);
}

static cJSON *take_file(struct outbox *outbox, struct outbox_message *entry)
{
    AUTO_BUFFER struct buffer text = {0};
    int stem = (int)(strrchr(entry->name, '.') - entry->name);
    char waiting[sizeof(entry->name)];

    /* If the message was taken before and a newer one has the same key, the newer one replaces it here. */
    snprintf(waiting, sizeof(waiting), "%.*s" WAITING, stem, entry->name);
    snprintf(entry->name, sizeof(entry->name), "%.*s" TAKEN, stem, waiting);
    if (renameat(outbox->directory, waiting, outbox->directory, entry->name) &&
        !faccessat(outbox->directory, waiting, F_OK, 0))
        TEXT_COPY(entry->name, waiting);
    return file_read(outbox->directory, entry->name, MAX_MESSAGE, &text) ? NULL : cJSON_Parse(text.data);
}

cJSON *outbox_take(struct outbox *outbox, struct outbox_message *entry)
{
    return entry->serial ? outbox_memory_read(&outbox->memory, entry->serial) : take_file(outbox, entry);
}

void outbox_remove(struct outbox *outbox, const struct outbox_message *entry)
{
    if (entry->serial)
        outbox_memory_remove(&outbox->memory, entry->serial);
    else if (unlinkat(outbox->directory, entry->name, 0) && errno == EROFS)
        __atomic_store_n(&outbox->done_until, entry->written, __ATOMIC_RELAXED);
}

void outbox_defer(struct outbox *outbox, const struct outbox_message *entry)
{
    if (entry->serial)
        outbox_memory_defer(&outbox->memory, entry->serial);
    else
        utimensat(outbox->directory, entry->name, NULL, 0);
}
