/* Groups the ranks of a stalled job by where they stand, and finds the odd ones. */
#pragma once

#include "incident/incident.h"

struct lookalikes {
    bool has_odd; /* the first group then is */
    size_t count;
    struct group {
        uint64_t look;
        size_t size;
        size_t first; /* its first member's index among the casualties */
        enum activity activity;
    } items[MAX_CASUALTIES];
};

/* Takes the casualties of that wave. The group that is likeliest to be the cause comes first. */
void lookalikes_sort(struct lookalikes *groups, struct casualty *const *casualties, size_t count,
                     uint64_t wave);
bool lookalikes_include(const struct group *group, const struct casualty *casualty, uint64_t wave);
