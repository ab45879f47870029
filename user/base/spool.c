#include "base/spool.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"

#define WINDOW_ITEMS 256

struct run {
    size_t next, end; /* items of the file that are not in the window yet */
    char *window, *head, *window_end;
};

struct spool {
    size_t item_size, run_items;
    int (*compare)(const void *, const void *);
    char *items; /* the run being gathered; with no file, all there is */
    size_t count, position;
    bool is_sorted;

    int fd;
    size_t written;
    char *windows;
    struct run *heap; /* by head */
    size_t runs;
};

struct spool *spool_new(size_t item_size, size_t run_items, int (*compare)(const void *, const void *))
{
    struct spool *spool = malloc(sizeof(*spool));

    if (!spool)
        return NULL;
    *spool = (struct spool){.item_size = item_size, .run_items = run_items, .compare = compare, .fd = -1};
    if ((spool->items = reallocarray(NULL, run_items, item_size)))
        return spool;
    free(spool);
    return NULL;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    close_fd(&spool->fd);
    free(spool->items);
    free(spool->windows);
    free(spool->heap);
    free(spool);
}

const char *spool_folder(void)
{
    const char *folder = getenv("TMPDIR");

    /* /tmp is often memory. */
    return folder && *folder ? folder : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static int write_run(struct spool *spool)
{
    char path[PATH_MAX];

    if (spool->fd < 0) {
        snprintf(path, sizeof(path), "%s/faultline-XXXXXX", spool_folder());
        if ((spool->fd = mkostemp(path, O_CLOEXEC)) < 0)
            return -errno;
        unlink(path);
    }
    qsort(spool->items, spool->count, spool->item_size, spool->compare);

    int result = file_write(spool->fd, spool->items, spool->count * spool->item_size);
    spool->written += spool->count;
    spool->count = 0;
    return result;
}

int spool_add(struct spool *spool, const void *item)
{
    int result = spool->count == spool->run_items ? write_run(spool) : 0;

    if (!result)
        memcpy(spool->items + spool->count++ * spool->item_size, item, spool->item_size);
    return result;
}

static int refill(const struct spool *spool, struct run *run)
{
    size_t count = run->end - run->next < WINDOW_ITEMS ? run->end - run->next : WINDOW_ITEMS;
    size_t size = count * spool->item_size;

    if (pread(spool->fd, run->window, size, (off_t)(run->next * spool->item_size)) != (ssize_t)size)
        return -EIO;
    run->next += count;
    run->head = run->window;
    run->window_end = run->window + size;
    return 0;
}

static void sink(struct spool *spool, size_t place)
{
    struct run *heap = spool->heap;

    for (size_t child; (child = 2 * place + 1) < spool->runs; place = child) {
        child += child + 1 < spool->runs && spool->compare(heap[child + 1].head, heap[child].head) < 0;
        if (spool->compare(heap[place].head, heap[child].head) <= 0)
            return;

        struct run moved = heap[place];
        heap[place] = heap[child];
        heap[child] = moved;
    }
}

static int begin_merge(struct spool *spool)
{
    int result = spool->count ? write_run(spool) : 0;
    size_t runs = (spool->written + spool->run_items - 1) / spool->run_items;

    if (result)
        return result;
    free(spool->items);
    spool->items = NULL;
    spool->heap = spool->heap ?: calloc(runs, sizeof(*spool->heap));
    spool->windows = spool->windows ?: calloc(runs * WINDOW_ITEMS, spool->item_size);
    if (!spool->heap || !spool->windows)
        return -ENOMEM;
    for (size_t i = 0; i < runs && !result; i++) {
        spool->heap[i] = (struct run){.next = i * spool->run_items,
                                      .end = i + 1 < runs ? (i + 1) * spool->run_items : spool->written,
                                      .window = spool->windows + i * WINDOW_ITEMS * spool->item_size};
        result = refill(spool, &spool->heap[i]);
    }
    spool->runs = result ? 0 : runs;
    for (size_t i = spool->runs / 2; i > 0; i--)
        sink(spool, i - 1);
    return result;
}

int spool_rewind(struct spool *spool)
{
    if (spool->fd >= 0)
        return begin_merge(spool);
    if (!spool->is_sorted)
        qsort(spool->items, spool->count, spool->item_size, spool->compare);
    spool->is_sorted = true;
    spool->position = 0;
    return 0;
}

int spool_next(struct spool *spool, void *item)
{
    if (spool->position < spool->count) {
        memcpy(item, spool->items + spool->position++ * spool->item_size, spool->item_size);
        return 1;
    }
    if (!spool->runs)
        return 0;

    struct run *first = spool->heap;
    memcpy(item, first->head, spool->item_size);
    first->head += spool->item_size;
    if (first->head == first->window_end && first->next == first->end)
        *first = spool->heap[--spool->runs];
    else if (first->head == first->window_end && refill(spool, first))
        return -EIO;
    sink(spool, 0);
    return 1;
}
