#include "agent/stderr_tap.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "probe/landmarks.h"
#include "probe/uprobe.h"

#define MAX_FDINFO 65536

/* A job can hold a descriptor for a file that it may not use, and swap it at any moment. So one reading of
 * fdinfo must show both the right to write and the file that was found. */
static int open_log_file(const struct target *target)
{
    AUTO_FD int location = openat(target->proc, "fd/2", O_PATH | O_CLOEXEC);
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer theirs = {0};
    char path[48];

    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", location);
    if (file_read(AT_FDCWD, path, MAX_FDINFO, &ours) ||
        file_read(target->proc, "fdinfo/2", MAX_FDINFO, &theirs))
        return -1;

    const char *flags = strstr(theirs.data, "\nflags:");
    const char *identity = strstr(ours.data, "\nmnt_id:"); /* and the inode's number, on the last line */
    unsigned long mode = flags ? strtoul(flags + strlen("\nflags:"), NULL, 8) & O_ACCMODE : O_RDONLY;

    if ((mode != O_WRONLY && mode != O_RDWR) || !identity || !strstr(theirs.data, identity))
        return -1;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", location);
    return file_open_regular(AT_FDCWD, path);
}

bool stderr_tap_can_use(const struct mapping *mapping)
{
    const char *name = text_basename(mapping->path);

    return text_starts(name, "libc.so") || text_starts(name, "libc-2.");
}

static const struct mapping *find_c_library(const struct mappings *mappings)
{
    for (const struct mapping *mapping = mappings->items; mapping < mappings->items + mappings->count;
         mapping++)
        if (stderr_tap_can_use(mapping))
            return mapping;
    return NULL;
}

static void probe_write(struct stderr_tap *tap, struct services *services, const struct target *target,
                        uint64_t ledger)
{
    const struct mapping *library = find_c_library(&target->mappings);
    AUTO_FD int file = library ? mapping_open(library, target->proc, target->root) : -1;
    struct landmarks landmarks;
    struct error ignored;

    if (file < 0 || kernel_open_tail(services->kernel, ledger))
        return;
    tap->ledger = ledger;
    if (tap->must_listen)
        kernel_open_tail(services->kernel, ledger ^ STDOUT_TAIL);
    if (!landmarks_find(file, &landmarks, &ignored) && landmarks.write_probe && target_is_alive(target))
        uprobes_on_write(services->kernel, file, landmarks.write_probe, (pid_t)target->who.pid, &tap->probe);
}

void stderr_tap_open(struct stderr_tap *tap, struct services *services, const struct target *target,
                     uint64_t ledger)
{
    tap->must_listen = target->identity.arming.waits;
    if (!(services->keeps_stderr || tap->must_listen) || !target_is_alive(target))
        return;
    if (!tap->secrets.data)
        identity_read_secrets(target->proc, &tap->secrets);

    int file = open_log_file(target);
    close_fd(&tap->file);
    tap->file = file;
    if ((file < 0 || tap->must_listen) && !tap->ledger && ledger && services->has_uprobes &&
        !services_are_off(services))
        probe_write(tap, services, target, ledger);
}

void stderr_tap_shed(struct stderr_tap *tap, struct services *services)
{
    uprobes_free_later(tap->probe, &services->busy);
    tap->probe = NULL;
}

void stderr_tap_restore(struct stderr_tap *tap, struct services *services, const struct target *target)
{
    if (tap->ledger && !tap->probe && !services_are_off(services))
        probe_write(tap, services, target, tap->ledger);
}

/* The files of /proc and /sys pass for regular, and reading some has effects; they take no blocks. */
static size_t read_file_end(int file, char tail[STDERR_TAIL], bool *is_cut)
{
    struct stat status;

    if (fstat(file, &status) || !status.st_blocks)
        return 0;
    *is_cut = status.st_size > STDERR_TAIL;
    ssize_t got = pread(file, tail, STDERR_TAIL, *is_cut ? status.st_size - STDERR_TAIL : 0);
    return got > 0 ? got : 0;
}

static size_t read_ring(struct kernel *kernel, uint64_t ledger, char tail[STDERR_TAIL], bool *is_cut)
{
    struct stderr_tail ring;

    if (kernel_read_tail(kernel, ledger, &ring))
        return 0;
    *is_cut = ring.written > STDERR_TAIL;
    size_t size = *is_cut ? STDERR_TAIL : ring.written;
    for (size_t i = 0; i < size; i++)
        tail[i] = ring.text[(ring.written - size + i) % STDERR_TAIL];
    return size;
}

void stderr_tap_read(const struct stderr_tap *tap, struct services *services, char tail[STDERR_TAIL + 1])
{
    bool is_cut = false;
    size_t size = !services->keeps_stderr ? 0
                  : tap->file >= 0        ? read_file_end(tap->file, tail, &is_cut)
                  : tap->ledger           ? read_ring(services->kernel, tap->ledger, tail, &is_cut)
                                          : 0;

    for (size_t i = 0; i < size; i++)
        tail[i] = (char)(tail[i] ? tail[i] : ' ');
    tail[size] = '\0';
    /* The part of a line could hold the part of a secret. */
    size_t partial = is_cut ? strcspn(tail, "\r\n") : 0;
    if (partial + 1 >= size && is_cut)
        partial = strcspn(tail, " \r\n");
    memmove(tail, tail + partial, size + 1 - partial);
    for (size_t at = 0; at < tap->secrets.size; at += strlen(tap->secrets.data + at) + 1) {
        const char *secret = tap->secrets.data + at;
        for (char *found = tail; (found = strstr(found, secret)); found += strlen(secret))
            memset(found, '*', strlen(secret));
    }
}

bool stderr_tap_has_seen(const struct stderr_tap *tap, struct services *services, const char *words)
{
    char tail[STDERR_TAIL];
    bool is_cut;

    for (int source = 0; source < 3; source++) {
        size_t size = source == 2 ? read_file_end(tap->file, tail, &is_cut)
                                  : read_ring(services->kernel, tap->ledger ^ (source ? STDOUT_TAIL : 0),
                                              tail, &is_cut);
        if (memmem(tail, size, words, strlen(words)))
            return true;
    }
    return false;
}

void stderr_tap_close(struct stderr_tap *tap, struct services *services)
{
    uprobes_free(tap->probe);
    kernel_close_tail(services->kernel, tap->ledger);
    kernel_close_tail(services->kernel, tap->ledger ^ STDOUT_TAIL);
    close_fd(&tap->file);
    buffer_free(&tap->secrets);
    *tap = STDERR_TAP_NONE;
}
