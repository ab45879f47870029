#include "agent/log_queue.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/work_queue.h"

/* An incident that cannot be stored is logged whole, and may take megabytes. */
#define MAX_WAITING_BYTES (16 << 20)

struct line {
    struct work_item item;
    size_t size;
    char text[];
};

static struct work_queue lines;
/* These two are atomic. */
static size_t waiting_bytes;
static uint64_t dropped;

static bool write_line(void *context, struct work_item *item)
{
    static uint64_t reported;
    AUTO_FREE struct line *line = (struct line *)item;

    if (file_write(STDERR_FILENO, line->text, line->size))
        __atomic_add_fetch(&dropped, 1, __ATOMIC_RELAXED);

    bool has_caught_up = !__atomic_sub_fetch(&waiting_bytes, line->size, __ATOMIC_RELAXED);
    uint64_t total = log_queue_dropped();

    if (has_caught_up && total != reported &&
        dprintf(STDERR_FILENO, LOG_PREFIX "stderr did not take %" PRIu64 " lines of this log\n",
                total - reported) > 0)
        reported = total;
    return true;
}

static void post(const char *prefix, const char *text)
{
    /* A queue that cannot start its thread logs that. */
    static __thread bool is_posting;
    size_t size = strlen(prefix) + strlen(text) + 1;
    bool has_room = !is_posting && __atomic_load_n(&waiting_bytes, __ATOMIC_RELAXED) < MAX_WAITING_BYTES;
    struct line *line = has_room ? malloc(sizeof(*line) + size + 1) : NULL;

    if (!line) {
        __atomic_add_fetch(&dropped, 1, __ATOMIC_RELAXED);
        return;
    }
    line->size = size;
    snprintf(line->text, size + 1, "%s%s\n", prefix, text);
    __atomic_add_fetch(&waiting_bytes, size, __ATOMIC_RELAXED);
    is_posting = true;
    work_queue_post(&lines, &line->item);
    is_posting = false;
}

void log_queue_start(void)
{
    work_queue_init(&lines, write_line, NULL, NULL);
    log_redirect(post);
}

void log_queue_flush(uint64_t timeout)
{
    work_queue_wait(&lines, clock_now() + timeout);
}

void log_queue_stop(uint64_t timeout)
{
    if (!lines.handle || work_queue_wait(&lines, clock_now() + timeout))
        log_redirect(NULL);
}

uint64_t log_queue_dropped(void)
{
    return __atomic_load_n(&dropped, __ATOMIC_RELAXED);
}
