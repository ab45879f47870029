#include "detect/observation.h"

#include <stdlib.h>

struct observation *observation_new(const void *record, size_t size)
{
    const struct anomaly *anomaly = record;
    bool has_snapshot = size >= sizeof(struct anomaly);
    struct observation *observation =
        size < sizeof(struct occurrence)
            ? NULL
            : calloc(1, sizeof(*observation) + (has_snapshot ? sizeof(struct snapshot) : 0));

    if (!observation)
        return NULL;
    observation->event = anomaly->event;
    if (size >= sizeof(struct summary))
        observation->state = anomaly->state;
    if (has_snapshot) {
        observation->snapshot = (struct snapshot *)(observation + 1);
        *observation->snapshot = anomaly->snapshot;
    }
    return observation;
}
