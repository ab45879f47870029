#include "probe/library.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "probe/library_state.h"

/* How long an unused file keeps its probes: long enough for a job's restart to find them in place, but short,
 * because they keep the file's file system from being unmounted. */
#define LINGER (30 * SECOND)
void library_list_calls(const struct library *library, bool inner, struct call_set *calls)
{
    for (const struct probed_function *probe = library->offsets->items;
         probe < library->offsets->items + library->offsets->count; probe++)
        if (!(probe->spec.flags & CALL_INNER) == !inner)
            call_set_add(calls, probe->spec.api);
    if (!inner && library->offsets->log.count)
        call_set_add(calls, vendor_failure_log().api);
}

const char *library_why_no_log(const struct library *library)
{
    return library->offsets->log.count || probe_offsets_are_of_driver(library->offsets)
               ? library->offsets->log.why_not
               : NULL;
}

static int inspect(struct libraries *libraries, struct library *library, enum file_role role)
{
    AUTO_FREE struct probe_offsets *found = calloc(1, sizeof(*found));

    if (!found)
        return error_set(&library->error, ENOMEM, "out of memory");

    int result = probe_offsets_find(library->file, role, found, &library->error);

    if (result)
        return result;
    if (log_probes_register(libraries->kernel, &found->log, library->number,
                            libraries->policy.depth == PROBES_AUTO)) {
        TEXT_COPY(found->log.why_not, "the agent has no room for another driver's failure log");
        found->log.count = 0;
    }

    size_t size = (char *)&found->log.wrappers[found->log.count] - (char *)found;

    if (!(library->offsets = malloc(size))) {
        log_probes_unregister(libraries->kernel, &found->log, library->number);
        return error_set(&library->error, ENOMEM, "out of memory");
    }
    memcpy(library->offsets, found, size);
    library->is_lean = libraries->policy.depth == PROBES_AUTO && found->log.count;
    for (const struct probed_function *function = found->items; function < found->items + found->count;
         function++)
        library->lacks_results |= (function->spec.kind == CALL_SYNC || function->spec.kind == CALL_ALLOC) &&
                                  plan_result_way(libraries->policy, function) == WAY_UNSEEN;
    return 0;
}

static int load(struct libraries *libraries, struct library *library, enum file_role role)
{
    int result = inspect(libraries, library, role);

    if (!result && (result = libraries_update_file_wide(libraries, library)))
        return error_set(&library->error, -result, "the kernel refused its probes: %s", strerror(-result));
    return result;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static struct library *library_new(struct libraries *libraries, int file, const struct stat *status)
{
    struct library *library = calloc(1, sizeof(*library));
    char path[32];

    if (!library || (library->file = fcntl(file, F_DUPFD_CLOEXEC, 0)) < 0) {
        free(library);
        return NULL;
    }
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    library->watch = inotify_add_watch(libraries->inotify, path, IN_MODIFY);
    library->status = *status;
    library->loading = true;
    pthread_mutex_init(&library->probes_lock, NULL);
    return library;
}

/* Returns the known library, or else the last free slot in *slot if there is one. */
static struct library *find(struct libraries *libraries, const struct stat *status, struct library ***slot)
{
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        struct library *library = libraries->slots[i];

        if (!library)
            *slot = &libraries->slots[i];
        else if (!library->changed && is_same_file(&library->status, status))
            return library;
    }
    return NULL;
}

int libraries_acquire(struct libraries *libraries, int file, enum file_role role, struct library **acquired,
                      struct error *error)
{
    struct library **slot = NULL;
    struct stat status;

    if (fstat(file, &status))
        return error_errno(error, "cannot read it");

    /* Made before taking the lock, because it touches the job's file system, which may block. */
    struct library *fresh = library_new(libraries, file, &status);

    pthread_mutex_lock(&libraries->lock);

    struct library *library = find(libraries, &status, &slot);

    /* Slots fill from the last, and half of them are kept for drivers. */
    if (!library && slot && fresh && (role == FILE_LIBRARY || slot >= libraries->slots + MAX_LIBRARIES / 2)) {
        library = *slot = fresh;
        library->number = slot - libraries->slots;
    }
    if (library)
        library->users++;
    if (library && library == fresh) {
        pthread_mutex_unlock(&libraries->lock);
        library->result = load(libraries, library, role);
        pthread_mutex_lock(&libraries->lock);
        library->loading = false;
        pthread_cond_broadcast(&libraries->loaded);
    }
    while (library && library->loading)
        pthread_cond_wait(&libraries->loaded, &libraries->lock);
    pthread_mutex_unlock(&libraries->lock);

    if (fresh && fresh != library) {
        close(fresh->file);
        free(fresh);
    }
    if (!library)
        return error_set(error, ENOSPC, "%d driver files are probed already", MAX_LIBRARIES);

    int result = library->result;

    if (result) {
        *error = library->error;
        libraries_release(libraries, library);
        return result;
    }
    *acquired = library;
    return 0;
}

void libraries_release(struct libraries *libraries, struct library *library)
{
    pthread_mutex_lock(&libraries->lock);
    library->users--;
    library->released_at = clock_now();
    pthread_mutex_unlock(&libraries->lock);
}

uint64_t library_probed_since(const struct library *library)
{
    return __atomic_load_n(&library->probed_since, __ATOMIC_RELAXED);
}

const struct api *library_api_at(const struct library *library, uint64_t offset)
{
    for (size_t i = 0; i < library->offsets->count; i++)
        if (offset - library->offsets->items[i].start < (library->offsets->items[i].size ?: 1))
            return vendor_api(library->offsets->items[i].spec.api);
    return NULL;
}

uint64_t library_offset_of(const struct library *library, unsigned api)
{
    for (size_t i = 0; i < library->offsets->count; i++)
        if (library->offsets->items[i].spec.api == api && library->offsets->items[i].is_plain)
            return library->offsets->items[i].start;
    return 0;
}

bool library_is_lean(const struct library *library)
{
    return library->is_lean;
}

bool library_lacks_results(const struct library *library)
{
    return library->lacks_results;
}

int libraries_pin_file(struct libraries *libraries, int file, struct error *error)
{
    struct library *library;
    char link[32], real[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
    if (readlink(link, real, sizeof(real) - 1) < 0)
        return error_errno(error, "cannot read %s", link);
    if (libraries->pinned_count == MAX_PINNED)
        return error_set(error, ENOSPC, "%d driver files are pinned already", MAX_PINNED);

    int result = libraries_acquire(libraries, file, FILE_LIBRARY, &library, error);

    if (!result && !libraries_wants(libraries, real))
        libraries->pinned_names[libraries->pinned_count++] = strdup(text_basename(real));
    return result;
}

int libraries_pin(struct libraries *libraries, const char *path, struct error *error)
{
    AUTO_FD int file = file_open_regular(AT_FDCWD, path);

    if (file < 0)
        return error_set(error, EINVAL, "%s", file == -ENOEXEC ? "not a regular file" : strerror(-file));
    return libraries_pin_file(libraries, file, error);
}

bool libraries_wants(const struct libraries *libraries, const char *path)
{
    for (size_t i = 0; i < libraries->pinned_count; i++)
        if (libraries->pinned_names[i] && strcmp(text_basename(path), libraries->pinned_names[i]) == 0)
            return true;
    return vendor_is_library(path) || (libraries->wants_frameworks && vendor_is_framework(path));
}

void libraries_want_frameworks(struct libraries *libraries)
{
    libraries->wants_frameworks = true;
}

static bool shares_watch(const struct libraries *libraries, int watch)
{
    for (size_t i = 0; i < MAX_LIBRARIES; i++)
        if (libraries->slots[i] && libraries->slots[i]->watch == watch)
            return true;
    return false;
}

/* Takes the probes off changed files, and forgets unused ones. */
static void tidy(struct libraries *libraries, bool everything)
{
    struct uprobes *groups[MAX_LIBRARIES * FILE_WIDE_GROUPS] = {0};
    struct library *dead[MAX_LIBRARIES] = {0};

    pthread_mutex_lock(&libraries->lock);
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        struct library *library = libraries->slots[i];

        if (!library || library->loading)
            continue;

        bool is_idle = !library->users && (library->result || clock_now() - library->released_at > LINGER);

        if (everything || is_idle || library->changed) {
            memcpy(&groups[i * FILE_WIDE_GROUPS], library->uprobes, sizeof(library->uprobes));
            memset(library->uprobes, 0, sizeof(library->uprobes));
        }
        if (everything || is_idle) {
            dead[i] = library;
            libraries->slots[i] = NULL;
            if (library->offsets)
                log_probes_unregister(libraries->kernel, &library->offsets->log, library->number);
            if (!shares_watch(libraries, library->watch))
                inotify_rm_watch(libraries->inotify, library->watch);
        }
    }
    pthread_mutex_unlock(&libraries->lock);

    uprobes_free_all(groups, COUNT(groups));
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        if (!dead[i])
            continue;
        close(dead[i]->file);
        free(dead[i]->offsets);
        free(dead[i]);
    }
}

/* A probe belongs to an inode and an offset. If `cp` puts other code there, the probe would corrupt it. */
static void note_changes(struct libraries *libraries)
{
    struct inotify_event change;

    pthread_mutex_lock(&libraries->lock);
    while (read(libraries->inotify, &change, sizeof(change)) == sizeof(change))
        for (size_t i = 0; i < MAX_LIBRARIES && change.mask & IN_MODIFY; i++)
            if (libraries->slots[i] && libraries->slots[i]->watch == change.wd)
                libraries->slots[i]->changed = true;
    pthread_mutex_unlock(&libraries->lock);
}

static void *run_cleaner(void *argument)
{
    struct libraries *libraries = argument;
    struct pollfd sources[] = {{.fd = libraries->stop, .events = POLLIN},
                               {.fd = libraries->inotify, .events = POLLIN}};

    while (poll(sources, COUNT(sources), 5000) <= 0 || !sources[0].revents) {
        note_changes(libraries);
        tidy(libraries, false);
    }
    return NULL;
}

int libraries_new(struct kernel *kernel, struct probe_policy policy, struct libraries **libraries)
{
    struct libraries *made = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->kernel = kernel;
    made->policy = policy;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->loaded, NULL);
    made->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    made->stop = eventfd(0, EFD_CLOEXEC);
    made->mode_changes = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int result = made->inotify < 0 || made->stop < 0 || made->mode_changes < 0
                     ? -errno
                     : -pthread_create(&made->cleaner, NULL, run_cleaner, made);

    if (result) {
        libraries_free(made);
        return result;
    }
    made->cleaner_runs = true;
    *libraries = made;
    return 0;
}

void libraries_free(struct libraries *libraries)
{
    if (!libraries)
        return;
    if (libraries->cleaner_runs && !eventfd_write(libraries->stop, 1))
        pthread_join(libraries->cleaner, NULL);
    tidy(libraries, true);
    for (size_t i = 0; i < libraries->pinned_count; i++)
        free(libraries->pinned_names[i]);
    close_fd(&libraries->inotify);
    close_fd(&libraries->stop);
    close_fd(&libraries->mode_changes);
    free(libraries);
}
