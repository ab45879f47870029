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
#include "probe/sites.h"
#include "vendor/vendor.h"

#define MAX_LIBRARIES 256
#define MAX_PINNED 64
/* Long enough for a job's restart to find its probes in place; short, because they pin its file system. */
#define LINGER (30 * SECOND)

struct library {
    int file;
    int watch;
    struct stat status;
    bool loading;
    bool changed; /* written to since it was inspected */
    unsigned users;
    uint64_t released_at;
    uint64_t probed_since;
    struct uprobes *uprobes;
    int result;
    struct error error;
    struct sites sites;
};

struct libraries {
    struct kernel *kernel;
    enum probe_depth depth;
    pthread_mutex_t lock;
    pthread_cond_t loaded;
    struct library *slots[MAX_LIBRARIES];
    char *pinned_names[MAX_PINNED];
    size_t pinned_count;
    bool wants_frameworks;
    int changes;
    int stop;
    pthread_t keeper;
    bool keeper_runs;
};

static enum probe_group group_of(union call_spec spec)
{
    if (spec.kind >= CALL_TENSOR)
        return GROUP_TENSORS;
    if (spec.kind == CALL_CONTEXT_SWITCH)
        return GROUP_SWITCHES;
    if (spec.kind == CALL_INNER_SYNC)
        return GROUP_OVERFLOWS;
    if (spec.kind == CALL_QUERY || spec.kind == CALL_LAUNCH)
        return spec.kind == CALL_QUERY ? GROUP_QUERIES : GROUP_LAUNCHES;
    return spec.kind <= CALL_ERROR_STRING ? GROUP_FILE : GROUP_PROCESS;
}

bool library_has_group(const struct library *library, enum probe_group group)
{
    for (size_t i = 0; i < library->sites.count; i++)
        if (group_of(library->sites.items[i].spec) == group)
            return true;
    return false;
}

void library_list_calls(const struct library *library, bool inner, struct call_set *calls)
{
    for (const struct site *site = library->sites.items; site < library->sites.items + library->sites.count;
         site++)
        calls->has[site->spec.api] |= !(site->spec.flags & CALL_INNER) == !inner;
}

int libraries_probe(struct libraries *libraries, struct library *library, enum probe_group group,
                    const struct call_set *except, pid_t pid, struct uprobes **uprobes)
{
    struct site chosen[MAX_SITES];
    size_t count = 0;

    if (__atomic_load_n(&library->changed, __ATOMIC_RELAXED))
        return -ESTALE;
    for (size_t i = 0; i < library->sites.count && libraries->depth != PROBES_NONE; i++) {
        struct site site = library->sites.items[i];

        if (except && except->has[site.spec.api] && !(site.spec.flags & CALL_INNER))
            continue;
        if (libraries->depth == PROBES_ENTRY)
            site.spec.flags |= CALL_ENTRY_ONLY;
        /* A query means nothing without its answer. */
        if (group_of(site.spec) == group && (group != GROUP_QUERIES || libraries->depth == PROBES_FULL))
            chosen[count++] = site;
    }
    return uprobes_new(libraries->kernel, library->file, chosen, count, pid, uprobes);
}

static int load(struct libraries *libraries, struct library *library)
{
    int result = sites_find(library->file, &library->sites, &library->error);

    if (result)
        return result;
    result = libraries_probe(libraries, library, GROUP_FILE, NULL, 0, &library->uprobes);
    if (result)
        return error_set(&library->error, -result, "the kernel refused its probes: %s", strerror(-result));
    library->probed_since = clock_now();
    return 0;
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
    library->watch = inotify_add_watch(libraries->changes, path, IN_MODIFY);
    library->status = *status;
    library->loading = true;
    return library;
}

/* Returns the known library, or else a free slot in *slot if there is one. */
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

int libraries_acquire(struct libraries *libraries, int file, struct library **acquired, struct error *error)
{
    struct library **slot = NULL;
    struct stat status;

    if (fstat(file, &status))
        return error_errno(error, "cannot read it");

    /* Made ahead of the lock, since it touches the job's file system. */
    struct library *fresh = library_new(libraries, file, &status);

    pthread_mutex_lock(&libraries->lock);

    struct library *library = find(libraries, &status, &slot);

    if (!library && slot && fresh)
        library = *slot = fresh;
    if (library)
        library->users++;
    if (library && library == fresh) {
        pthread_mutex_unlock(&libraries->lock);
        library->result = load(libraries, library);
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
    return library->probed_since;
}

const struct api *library_api_at(const struct library *library, uint64_t offset)
{
    for (size_t i = 0; i < library->sites.count; i++)
        if (library->sites.items[i].offset == offset)
            return vendor_api(library->sites.items[i].spec.api);
    return NULL;
}

int libraries_pin(struct libraries *libraries, const char *path, struct error *error)
{
    AUTO_FD int file = file_open_regular(AT_FDCWD, path);
    AUTO_FREE char *real = realpath(path, NULL);
    struct library *library;

    if (file < 0 || !real)
        return error_set(error, EINVAL, "%s", file == -ENOEXEC ? "not a regular file" : strerror(errno));
    if (libraries->pinned_count == MAX_PINNED)
        return error_set(error, ENOSPC, "%d driver files are pinned already", MAX_PINNED);

    int result = libraries_acquire(libraries, file, &library, error);

    if (!result && !libraries_wants(libraries, real))
        libraries->pinned_names[libraries->pinned_count++] = strdup(text_basename(real));
    return result;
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
    struct uprobes *groups[MAX_LIBRARIES] = {0};
    struct library *dead[MAX_LIBRARIES] = {0};

    pthread_mutex_lock(&libraries->lock);
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        struct library *library = libraries->slots[i];

        if (!library || library->loading)
            continue;

        bool is_idle = !library->users && (library->result || clock_now() - library->released_at > LINGER);

        if (everything || is_idle || library->changed) {
            groups[i] = library->uprobes;
            library->uprobes = NULL;
        }
        if (everything || is_idle) {
            dead[i] = library;
            libraries->slots[i] = NULL;
            if (!shares_watch(libraries, library->watch))
                inotify_rm_watch(libraries->changes, library->watch);
        }
    }
    pthread_mutex_unlock(&libraries->lock);

    uprobes_free_all(groups, MAX_LIBRARIES);
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        if (dead[i])
            close(dead[i]->file);
        free(dead[i]);
    }
}

/* A probe belongs to an inode and an offset. If `cp` puts other code there, the probe would corrupt it. */
static void note_changes(struct libraries *libraries)
{
    struct inotify_event change;

    pthread_mutex_lock(&libraries->lock);
    while (read(libraries->changes, &change, sizeof(change)) == sizeof(change))
        for (size_t i = 0; i < MAX_LIBRARIES && change.mask & IN_MODIFY; i++)
            if (libraries->slots[i] && libraries->slots[i]->watch == change.wd)
                libraries->slots[i]->changed = true;
    pthread_mutex_unlock(&libraries->lock);
}

static void *keep(void *argument)
{
    struct libraries *libraries = argument;
    struct pollfd sources[] = {{.fd = libraries->stop, .events = POLLIN},
                               {.fd = libraries->changes, .events = POLLIN}};

    while (poll(sources, COUNT(sources), 5000) <= 0 || !sources[0].revents) {
        note_changes(libraries);
        tidy(libraries, false);
    }
    return NULL;
}

int libraries_new(struct kernel *kernel, enum probe_depth depth, struct libraries **libraries)
{
    struct libraries *made = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->kernel = kernel;
    made->depth = depth;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->loaded, NULL);
    made->changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    made->stop = eventfd(0, EFD_CLOEXEC);

    int result =
        made->changes < 0 || made->stop < 0 ? -errno : -pthread_create(&made->keeper, NULL, keep, made);

    if (result) {
        libraries_free(made);
        return result;
    }
    made->keeper_runs = true;
    *libraries = made;
    return 0;
}

void libraries_free(struct libraries *libraries)
{
    if (!libraries)
        return;
    if (libraries->keeper_runs && !eventfd_write(libraries->stop, 1))
        pthread_join(libraries->keeper, NULL);
    tidy(libraries, true);
    for (size_t i = 0; i < libraries->pinned_count; i++)
        free(libraries->pinned_names[i]);
    close_fd(&libraries->changes);
    close_fd(&libraries->stop);
    free(libraries);
}
