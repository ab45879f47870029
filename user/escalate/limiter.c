#include "escalate/limiter.h"

#include <string.h>

#include "base/cleanup.h"

/* The workload's entry, or else the one that has been quiet longest. */
static size_t slot_of(const struct limiter *limiter, uint64_t workload)
{
    size_t quietest = 0;

    for (size_t i = 0; i < COUNT(limiter->entries); i++) {
        if (limiter->entries[i].workload == workload)
            return i;
        if (limiter->entries[i].waves[0] < limiter->entries[quietest].waves[0])
            quietest = i;
    }
    return quietest;
}

bool limiter_allows(const struct limiter *limiter, uint64_t workload, uint64_t born, uint64_t now)
{
    const struct limiter_entry *entry = &limiter->entries[slot_of(limiter, workload)];
    uint64_t oldest = entry->waves[LIMITER_WAVES - 1];

    return entry->workload != workload || born < entry->waves[0] || !oldest ||
           now > oldest + LIMITER_MINUTES * MINUTE;
}

void limiter_count(struct limiter *limiter, uint64_t workload, uint64_t born, uint64_t now)
{
    struct limiter_entry *entry = &limiter->entries[slot_of(limiter, workload)];

    if (entry->workload != workload)
        *entry = (struct limiter_entry){.workload = workload};
    if (born < entry->waves[0])
        return;
    memmove(entry->waves + 1, entry->waves, (LIMITER_WAVES - 1) * sizeof(uint64_t));
    entry->waves[0] = now;
}
