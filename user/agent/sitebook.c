#include "agent/sitebook.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/table.h"
#include "base/text.h"
#include "probe/ledger_maps.h"
#include "target/python.h"
#include "target/unwind.h"

#define MAX_PENDING 512
#define MAX_DISTINCT_FRAMES 16384
#define AT_ONCE 64
#define KEPT_FRAMES 40

/* Stacks have most of their frames in common, and a frame is large. */
struct shared_frame {
    uint64_t hash;
    struct frame frame;
};

struct page {
    uint64_t site;
    uint64_t identity;
    bool is_python;
    size_t count;
    const struct frame *frames[KEPT_FRAMES];
};

struct sitebook {
    struct kernel *kernel;
    const struct target *target;
    pthread_mutex_t *target_lock;
    pthread_mutex_t lock;
    pthread_cond_t settled;
    struct table *frames;
    struct table *pages;
    bool has_worker;
    size_t pending_count;
    struct site_sample *pending[MAX_PENDING];
};

#define NATIVE_STACK_BYTES (offsetof(struct snapshot, stack) + SITE_STACK_PAGES * STACK_PAGE)

struct sitebook *sitebook_new(struct kernel *kernel, const struct target *target, pthread_mutex_t *lock)
{
    struct sitebook *book = calloc(1, sizeof(*book));

    if (!book)
        return NULL;
    book->kernel = kernel;
    book->target = target;
    book->target_lock = lock;
    book->frames = table_new(sizeof(uint64_t), sizeof(struct shared_frame));
    book->pages = table_new(sizeof(uint64_t), sizeof(struct page));
    pthread_mutex_init(&book->lock, NULL);
    pthread_cond_init(&book->settled, NULL);
    return book;
}

void sitebook_free(struct sitebook *book)
{
    if (!book)
        return;
    sitebook_settle(book);
    table_free(book->frames);
    table_free(book->pages);
    free(book);
}

static uint64_t hash_frame(uint64_t hash, const struct frame *frame)
{
    return text_hash(text_hash(hash + frame->address + ((uint64_t)frame->line << 48), frame->function),
                     frame->file);
}

static const struct frame *share_frame(struct sitebook *book, const struct frame *frame)
{
    uint64_t hash = hash_frame(HASH_START, frame);
    struct shared_frame *shared = table_find(book->frames, &hash);

    if (!shared && table_count(book->frames) < MAX_DISTINCT_FRAMES &&
        (shared = table_obtain(book->frames, &hash)))
        shared->frame = *frame;
    return shared ? &shared->frame : NULL;
}

static void write_page(struct sitebook *book, uint64_t site, const struct frame *frames, size_t count,
                       bool is_python)
{
    struct page page = {.site = site, .identity = HASH_START, .is_python = is_python};
    size_t depth = 0;

    pthread_mutex_lock(&book->lock);
    for (; page.count < count && page.count < KEPT_FRAMES; page.count++) {
        const struct frame *frame = &frames[page.count];
        /* A native key stands for its first frames alone, so the rest may be another call's. */
        if ((!is_python && depth == SITE_FRAMES) || !(page.frames[page.count] = share_frame(book, frame)))
            break;
        depth += !frame->inlined;
        page.identity = hash_frame(page.identity, frame);
    }

    struct page *slot = page.count ? table_obtain(book->pages, &site) : NULL;
    if (slot)
        *slot = page;
    else
        kernel_count_loss(book->kernel, LOSS_SITE_TABLE, 1);
    pthread_mutex_unlock(&book->lock);
}

static void teach_sizes(struct sitebook *book, uint64_t ledger, const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->inlined)
            continue;
        uint64_t size = i + 1 < stack->count ? frame[1].sp - frame->sp : FRAME_IS_LAST;
        struct frame_shape shape = {FRAME_IS_LAST};
        if (size && size <= INT32_MAX && frame[1].return_depth)
            shape = (struct frame_shape){size, frame[1].return_depth};
        ledger_maps_learn_frame(book->kernel, ledger, frame->address, shape);
    }
}

static void unwind_samples(struct sitebook *book, struct site_sample **samples, size_t count)
{
    AUTO_FREE struct snapshot *copies = calloc(count, sizeof(*copies));
    struct stacks stacks = {0};
    struct target target;
    struct error ignored;

    pthread_mutex_lock(book->target_lock);
    target_init(&target, &book->target->who);
    target_inherit(&target, book->target);
    target.proc = fcntl(book->target->proc, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(book->target_lock);

    for (size_t i = 0; copies && i < count; i++)
        memcpy(&copies[i], &samples[i]->snapshot, NATIVE_STACK_BYTES);
    if (copies)
        unwind(&target, copies, count, NULL, clock_now() + UNWIND_TIME, &stacks, &ignored);
    for (size_t i = 0; i < stacks.count; i++) {
        const struct stack *stack = &stacks.items[i];
        size_t callee = 0; /* the frames of the probed function itself, at its entry */
        while (!copies[i].thread.after_call && callee < stack->count && stack->frames[callee++].inlined)
            continue;
        teach_sizes(book, samples[i]->ledger, stack);
        write_page(book, samples[i]->site, stack->frames + callee, stack->count - callee, false);
    }
    stacks_free(&stacks);
    target_close(&target);
}

static void *work(void *argument)
{
    struct sitebook *book = argument;
    struct site_sample *batch[AT_ONCE];

    pthread_mutex_lock(&book->lock);
    while (book->pending_count) {
        size_t count = book->pending_count < AT_ONCE ? book->pending_count : AT_ONCE;
        book->pending_count -= count;
        memcpy(batch, book->pending + book->pending_count, count * sizeof(struct site_sample *));
        pthread_mutex_unlock(&book->lock);
        unwind_samples(book, batch, count);
        while (count)
            free(batch[--count]);
        pthread_mutex_lock(&book->lock);
    }
    book->has_worker = false;
    pthread_cond_broadcast(&book->settled);
    pthread_mutex_unlock(&book->lock);
    return NULL;
}

static void add_native(struct sitebook *book, const struct site_sample *sample, size_t size)
{
    pthread_t worker;

    pthread_mutex_lock(&book->lock);
    struct site_sample *copy = book->pending_count < MAX_PENDING ? malloc(size) : NULL;
    bool needs_worker = copy && !book->has_worker;
    if (copy)
        book->pending[book->pending_count++] = memcpy(copy, sample, size);
    book->has_worker |= needs_worker;
    pthread_mutex_unlock(&book->lock);

    if (!copy) {
        ledger_maps_forget_site(book->kernel, sample->ledger, sample->site);
        kernel_count_loss(book->kernel, LOSS_SITE_RING, 1);
    } else if (needs_worker && pthread_create(&worker, NULL, work, book)) {
        work(book);
    } else if (needs_worker) {
        pthread_detach(worker);
    }
}

void sitebook_add(struct sitebook *book, const struct site_sample *sample, size_t size)
{
    struct stack stack = {0};

    if (!book)
        return;
    if (sample->form == SITE_NATIVE)
        return add_native(book, sample, size);
    if (sample->form == SITE_PYTHON)
        python_read_trace(&sample->python, &stack);
    else
        python_name_frames(book->target, sample->python.frames, &stack);
    write_page(book, sample->site, stack.python, stack.python_count, true);
    free(stack.python);
}

void sitebook_settle(struct sitebook *book)
{
    if (!book)
        return;
    pthread_mutex_lock(&book->lock);
    while (book->has_worker)
        pthread_cond_wait(&book->settled, &book->lock);
    pthread_mutex_unlock(&book->lock);
}

uint64_t sitebook_identity(const struct sitebook *book, uint64_t site)
{
    const struct page *page = book ? table_find(book->pages, &site) : NULL;

    return page ? page->identity : 0;
}

struct stacks sitebook_stack(const struct sitebook *book, uint64_t site)
{
    const struct page *page = book ? table_find(book->pages, &site) : NULL;
    struct stack *stack = page ? calloc(1, sizeof(*stack)) : NULL;
    struct frame *frames = stack ? calloc(page->count, sizeof(*frames)) : NULL;

    if (!frames) {
        free(stack);
        return (struct stacks){0};
    }
    for (size_t i = 0; i < page->count; i++)
        frames[i] = *page->frames[i];
    *stack = page->is_python ? (struct stack){.python = frames, .python_count = page->count}
                             : (struct stack){.frames = frames, .count = page->count};
    return (struct stacks){stack, 1};
}
