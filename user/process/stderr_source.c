#include "process/stderr_source.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "format/container_log.h"
#include "kernel/stderr_maps.h"
#include "target/container_runtime.h"
#include "target/container_stderr.h"

#define MAX_FDINFO 65536
/* How much of a log's end is searched for lines of stderr. */
#define LOG_WINDOW (512 << 10)
/* A runtime may finish its record only after the container has begun. */
#define MAX_LOG_ATTEMPTS 16
/* A file's time lags by a tick, and a file server's clock may be off. */
#define FILE_TIME_ERROR (50 * MILLISECOND)
#define LOG_DELAY (100 * MILLISECOND)
/* A line from this close to the exit shows that the runtime has kept up. */
#define LAST_MOMENT SECOND

/* A job can hold a descriptor for a file that it may not use, and swap it at any moment. So one reading of
 * fdinfo must show both the job's rights and the file that was found. Without that, it returns O_RDONLY. */
static unsigned long access_mode(const struct target *target, const char *information, int location)
{
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer theirs = {0};
    char path[48];

    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", location);
    if (file_read(AT_FDCWD, path, MAX_FDINFO, &ours) ||
        file_read(target->proc, information, MAX_FDINFO, &theirs))
        return O_RDONLY;

    const char *flags = strstr(theirs.data, "\nflags:");
    const char *identity = strstr(ours.data, "\nmnt_id:"); /* and the inode's number, on the last line */

    return flags && identity && strstr(theirs.data, identity)
               ? strtoul(flags + strlen("\nflags:"), NULL, 8) & O_ACCMODE
               : O_RDONLY;
}

/* What the file holds from before that instant is another process's. */
static void open_file(struct stderr_source *source, int location, const struct stat *status,
                      uint64_t not_before)
{
    uint64_t written = status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec;
    char path[48];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", location);
    source->file = file_open_regular(AT_FDCWD, path);
    if (source->file >= 0)
        source->kind = STDERR_FILE;
    source->first_size = status->st_size;
    source->since = written + FILE_TIME_ERROR < clock_to_wall(not_before) ? status->st_size : 0;
}

/* An O_PATH descriptor does not count as a user of the terminal, which thus hangs up as it would have. */
static void open_terminal(struct stderr_source *source, struct kernel *kernel, int *location,
                          uint64_t process_key)
{
    AUTO_FREE struct terminal *terminal = malloc(sizeof(*terminal));

    if (!terminal || stderr_maps_open_terminal(kernel, process_key))
        return;
    if (stderr_maps_read_terminal(kernel, process_key, *location, terminal) || !terminal->now.is_valid)
        return stderr_maps_close_terminal(kernel, process_key);
    source->kind = STDERR_TERMINAL;
    source->file = take_fd(location);
    source->process_key = process_key;
    source->since = stderr_text_terminal_total(&terminal->now);
}

static void find_log(struct stderr_source *source, const struct services *services,
                     const struct target *target, const struct stat *pipe)
{
    struct container_output output;

    if (!services->host_root || !*target->identity.container || source->attempts >= MAX_LOG_ATTEMPTS)
        return;
    source->attempts++;
    if (!container_runtime_find_output(services->host_root, target->identity.container, &output))
        return;
    /* Docker records the pid only after that process has begun. */
    if (!output.first_pid && target->ids.ns_pid == 1)
        output.first_pid = target->ids.pid;
    if (!container_stderr_is(pipe, output.first_pid) || !(source->log_path = strdup(output.log_path)))
        return;
    source->kind = STDERR_CONTAINER_LOG;
    source->since = target->ids.born_ns;
}

void stderr_source_find(struct stderr_source *source, struct services *services, const struct target *target,
                        uint64_t process_key, bool only_files)
{
    AUTO_FD int location = openat(target->proc, "fd/2", O_PATH | O_CLOEXEC);
    struct stat status;

    /* A process that has closed its stderr, as one that exits does, has said its last words there. */
    if (location < 0 || fstat(location, &status))
        return;
    if (status.st_dev != source->device || status.st_ino != source->inode ||
        (only_files && source->kind > STDERR_FILE))
        stderr_source_close(source, services);
    source->device = status.st_dev;
    source->inode = status.st_ino;
    if (source->kind != STDERR_UNREADABLE || (only_files && !S_ISREG(status.st_mode)))
        return;

    unsigned long mode = access_mode(target, "fdinfo/2", location);

    if (mode != O_WRONLY && mode != O_RDWR)
        return;
    if (S_ISREG(status.st_mode))
        open_file(source, location, &status, target->ids.born_ns);
    else if (S_ISFIFO(status.st_mode))
        find_log(source, services, target, &status);
    /* Some users may write to another's terminal, but only its owner may also read it. */
    else if (S_ISCHR(status.st_mode) && major(status.st_rdev) == UNIX98_PTY_SLAVE_MAJOR && mode == O_RDWR)
        open_terminal(source, services->kernel, &location, process_key);
}

void stderr_source_find_stdout(struct stderr_source *source, const struct stderr_source *of_stderr,
                               const struct target *target)
{
    AUTO_FD int location = openat(target->proc, "fd/1", O_PATH | O_CLOEXEC);
    struct stat status;

    if (location < 0 || fstat(location, &status))
        return;

    bool is_shared = status.st_dev == of_stderr->device && status.st_ino == of_stderr->inode;
    if (!is_shared && status.st_dev == source->device && status.st_ino == source->inode)
        return;
    close_fd(&source->file);
    *source = STDERR_SOURCE_NONE;
    if (is_shared)
        return;
    source->device = status.st_dev;
    source->inode = status.st_ino;

    unsigned long mode = S_ISREG(status.st_mode) ? access_mode(target, "fdinfo/1", location) : O_RDONLY;
    if (mode == O_WRONLY || mode == O_RDWR)
        open_file(source, location, &status, target->ids.born_ns);
}

/* The files of /proc and /sys pass for regular, and reading some has effects; they take no blocks. */
static size_t read_end(int file, off_t since, char *bytes, size_t room, bool *is_cut)
{
    struct stat status;

    if (fstat(file, &status) || !status.st_blocks)
        return 0;
    since = status.st_size < since ? 0 : since;
    *is_cut = status.st_size - since > (off_t)room;
    ssize_t got = pread(file, bytes, room, *is_cut ? status.st_size - (off_t)room : since);
    return got > 0 ? got : 0;
}

static void read_terminal(const struct stderr_source *source, struct kernel *kernel, struct stderr_text *text)
{
    AUTO_FREE struct terminal *terminal = malloc(sizeof(*terminal));

    if (!terminal || stderr_maps_read_terminal(kernel, source->process_key, source->file, terminal))
        return;
    if (terminal->at_exit.is_valid || terminal->now.is_valid)
        stderr_text_add_terminal(text, terminal->at_exit.is_valid ? &terminal->at_exit : &terminal->now,
                                 source->since);
}

/* A log is opened anew for each reading, because it is rotated. */
static int open_log(const struct stderr_source *source, const struct services *services)
{
    AUTO_FD int root = open(services->host_root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return file_open_in_root(root, source->log_path);
}

/* Returns the wall time of the last line, or zero. */
static uint64_t read_log(const struct stderr_source *source, const struct services *services,
                         bool wants_stdout, struct stderr_text *text)
{
    AUTO_FD int opened = source->ended && source->file >= 0 ? -1 : open_log(source, services);
    AUTO_FREE char *log = malloc(LOG_WINDOW);
    struct container_log_query query = {.since = clock_to_wall(source->since),
                                        .until = source->until && !wants_stdout ? source->until : UINT64_MAX,
                                        .wants_stdout = wants_stdout,
                                        .text = text->bytes,
                                        .room = sizeof(text->bytes)};
    bool is_cut = false;

    if (!log)
        return 0;

    size_t size = read_end(opened < 0 ? source->file : opened, 0, log, LOG_WINDOW, &is_cut);
    /* The rest of a line that was cut is the job's own text, which could pass for a line of the runtime's. */
    const char *start = is_cut ? memchr(log, '\n', size) : log;

    if (start)
        container_log_read(start, log + size - start, &query);
    text->size = query.size;
    text->is_cut = query.is_cut;
    return query.newest;
}

void stderr_source_read(const struct stderr_source *source, struct services *services,
                        struct stderr_text *text)
{
    if (source->kind == STDERR_FILE)
        text->size =
            read_end(source->file, (off_t)source->since, text->bytes, sizeof(text->bytes), &text->is_cut);
    else if (source->kind == STDERR_TERMINAL)
        read_terminal(source, services->kernel, text);
    else if (source->kind == STDERR_CONTAINER_LOG)
        read_log(source, services, false, text);
}

bool stderr_source_may_have_had(const struct stderr_source *source, const char *words)
{
    struct stderr_text text = {0};

    if (source->kind != STDERR_FILE)
        return false;
    text.size =
        read_end(source->file, (off_t)source->first_size, text.bytes, sizeof(text.bytes), &text.is_cut);
    return !memmem(text.bytes, text.size, words, strlen(words));
}

void stderr_source_read_stdout(const struct stderr_source *source, const struct stderr_source *of_stderr,
                               struct services *services, struct stderr_text *text)
{
    if (source->kind == STDERR_FILE)
        stderr_source_read(source, services, text);
    else if (of_stderr->kind == STDERR_CONTAINER_LOG)
        read_log(of_stderr, services, true, text);
}

void stderr_source_keep_log(struct stderr_source *source, const struct services *services)
{
    int file = source->kind == STDERR_CONTAINER_LOG && !source->ended ? open_log(source, services) : -1;

    if (file < 0)
        return;
    close_fd(&source->file);
    source->file = file;
}

void stderr_source_note_exit(struct stderr_source *source, struct services *services, uint64_t time)
{
    if (source->kind != STDERR_CONTAINER_LOG || source->ended)
        return;
    stderr_source_keep_log(source, services);
    source->ended = clock_to_wall(time);

    uint64_t now = clock_now();

    if (now < time + LOG_DELAY)
        clock_sleep(time + LOG_DELAY - now);
    stderr_source_catch_up(source, services);
}

bool stderr_source_is_behind(const struct stderr_source *source)
{
    return source->ended && !source->until;
}

bool stderr_source_catch_up(struct stderr_source *source, struct services *services)
{
    struct stderr_text text = {0};
    uint64_t newest = stderr_source_is_behind(source) ? read_log(source, services, false, &text) : 0;

    if (!newest || newest + LAST_MOMENT < source->ended)
        return false;
    source->until = newest;
    return true;
}

void stderr_source_close(struct stderr_source *source, struct services *services)
{
    if (source->process_key)
        stderr_maps_close_terminal(services->kernel, source->process_key);
    close_fd(&source->file);
    free(source->log_path);
    *source = STDERR_SOURCE_NONE;
}
