#include "detect/tick.h"

#include <stdbool.h>

static const uint8_t kinds[] = {
    [TICK_ALLOC] = MEMORY_MALLOC,        [TICK_FREE] = MEMORY_FREE,        [TICK_TEARDOWN] = MEMORY_OTHER,
    [TICK_TENSOR_ALLOC] = MEMORY_MALLOC, [TICK_TENSOR_FREE] = MEMORY_FREE, [TICK_STEP] = MEMORY_STEP,
};

struct memory_event tick_to_event(const struct tick *tick)
{
    bool is_tensor = tick->kind == TICK_TENSOR_ALLOC || tick->kind == TICK_TENSOR_FREE;
    unsigned account = tick->kind == TICK_STEP ? ACCOUNT_UNKNOWN : tick->owner.account;

    return (struct memory_event){
        .time = tick->time_ns,
        .address = tick->address,
        .size = tick->size,
        .allocated = is_tensor ? tick->allocated : TOTAL_UNKNOWN,
        .reserved = is_tensor ? tick->reserved : TOTAL_UNKNOWN,
        .site = tick->site,
        .pid = tick->pid,
        .tid = tick->tid,
        .device = account < MAX_DEVICES       ? (int32_t)account
                  : account == ACCOUNT_PINNED ? DEVICE_CPU
                                              : DEVICE_UNKNOWN,
        .kind = tick->kind < sizeof(kinds) ? kinds[tick->kind] : MEMORY_OTHER,
        .pool = is_tensor                   ? POOL_PYTORCH
                : account == ACCOUNT_PINNED ? POOL_PINNED
                                            : POOL_DRIVER,
    };
}
