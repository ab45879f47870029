/* ledger-job SEED CALLS: threads make random calls of every allocator family, and hand blocks to each other.
 * It then prints what a plain model says is live, by device and pinned, and waits. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "libcuda.h"

#define THREADS 8
#define DEVICES 4
#define PINNED DEVICES
#define BLOCKS 512

enum family {
    PLAIN,
    PITCHED,
    MANAGED,
    HOST_ALLOC,
    ALLOC_HOST,
    ASYNC, /* this and the rest outlast their context */
    POOL,
    HANDLE,
    FAMILIES
};

/* Any thread may free any block. */
static struct block {
    pthread_mutex_t lock;
    uint64_t address, size;
    void *context;
    enum family family;
    int account;
    bool is_mapped, is_released;
} blocks[BLOCKS];

static void *primaries[DEVICES];
static long calls;

struct worker {
    pthread_t thread;
    unsigned seed;
    void *context, *own; /* the current one, and one that it has created on top of a primary one */
    int device, primary;
};

static void check(int result)
{
    if (result)
        abort();
}

static unsigned pick(struct worker *worker, unsigned count)
{
    return (unsigned)rand_r(&worker->seed) / 16 % count;
}

static uint64_t place_of(const struct block *block)
{
    return (uint64_t)(block - blocks + 1) << 32;
}

static int allocate(struct worker *worker, struct block *block)
{
    uint64_t *address = &block->address;
    size_t pitch;

    switch (block->family) {
    case PITCHED:
        check(cuMemAllocPitch_v2(address, &pitch, block->size % 3000 + 1, 7, 4));
        block->size = pitch * 7;
        return 0;
    case MANAGED:
        return cuMemAllocManaged(address, block->size, 1);
    case HOST_ALLOC:
        return cuMemHostAlloc((void **)address, block->size, 0);
    case ALLOC_HOST:
        return cuMemAllocHost_v2((void **)address, block->size);
    case ASYNC:
        return cuMemAllocAsync(address, block->size, NULL);
    case POOL:
        return cuMemAllocFromPoolAsync_ptsz(address, block->size, NULL, NULL);
    case HANDLE:
        block->account = (int)pick(worker, DEVICES);
        check(cuMemCreate(address, block->size, &(struct allocation_properties){1, 0, 1, block->account, ""},
                          0));
        block->is_mapped = pick(worker, 4);
        return block->is_mapped ? cuMemMap(place_of(block), block->size, 0, *address, 0) : 0;
    default:
        return cuMemAlloc_v2(address, block->size);
    }
}

static void fill(struct worker *worker, struct block *block)
{
    block->family = pick(worker, FAMILIES);
    block->size = 1 + pick(worker, 1 << 20);
    block->account = block->family == HOST_ALLOC || block->family == ALLOC_HOST ? PINNED : worker->device;
    block->context = block->family < ASYNC ? worker->context : NULL;
    block->is_released = false;
    check(allocate(worker, block));
}

/* A handle takes two turns, in either order. */
static void empty(struct worker *worker, struct block *block)
{
    if (block->is_mapped && (block->is_released || pick(worker, 2))) {
        check(cuMemUnmap(place_of(block), block->size));
        block->is_mapped = false;
    } else {
        check(block->family == HANDLE    ? cuMemRelease(block->address)
              : block->account == PINNED ? cuMemFreeHost((void *)block->address)
              : block->family >= ASYNC   ? cuMemFreeAsync(block->address, NULL)
                                         : cuMemFree_v2(block->address));
        block->is_released = true;
    }
    if (block->is_released && !block->is_mapped)
        block->size = 0;
}

static void change_context(struct worker *worker)
{
    if (worker->own) {
        for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
            pthread_mutex_lock(&block->lock);
            block->size = block->context == worker->own ? 0 : block->size;
            pthread_mutex_unlock(&block->lock);
        }
        check(cuCtxDestroy_v2(worker->own));
        worker->own = NULL;
    } else if (pick(worker, 2)) {
        worker->device = (int)pick(worker, DEVICES);
        check(cuCtxCreate_v2(&worker->own, 0, worker->device));
    } else {
        worker->primary = (int)pick(worker, DEVICES);
        check(cuCtxSetCurrent(primaries[worker->primary]));
    }
    worker->context = worker->own ?: primaries[worker->primary];
    worker->device = worker->own ? worker->device : worker->primary;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    uint64_t unused;

    check(cuCtxPushCurrent_v2(worker->context = primaries[0]));
    for (long call = 0; call < calls; call++) {
        struct block *block = &blocks[pick(worker, BLOCKS)];
        unsigned deed = pick(worker, 100);

        if (deed == 0)
            change_context(worker);
        else if (deed == 1)
            check(!cuMemAlloc_v2(&unused, 1ULL << 40) || !cuMemFree_v2(1));
        pthread_mutex_lock(&block->lock);
        (block->size ? empty : fill)(worker, block);
        pthread_mutex_unlock(&block->lock);
    }
    return NULL;
}

static void wait_for_line(void)
{
    puts("waiting");
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    struct worker workers[THREADS] = {0};
    uint64_t live[DEVICES + 1] = {0};

    calls = strtol(argv[2], NULL, 10);
    check(cuInit(0));
    wait_for_line();
    for (int device = 0; device < DEVICES; device++)
        check(cuDevicePrimaryCtxRetain(&primaries[device], device));
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i].seed = strtoul(argv[1], NULL, 10) * THREADS + i;
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (const struct block *block = blocks; block < blocks + BLOCKS; block++)
        live[block->account] += block->size;
    for (int account = 0; account <= PINNED; account++)
        printf("live %lu\n", live[account]);
    wait_for_line();
    return 0;
}
