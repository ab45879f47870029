#include "detect/observation.h"

#include <stdlib.h>
#include <string.h>

struct observation *observation_new(const void *record, size_t size)
{
    const struct anomaly *anomaly = record;
    size_t extra = size >= sizeof(struct anomaly) ? sizeof(struct anomaly) : 0;
    struct observation *observation =
        size < sizeof(struct occurrence) ? NULL : calloc(1, sizeof(*observation) + extra);

    if (!observation)
        return NULL;
    observation->event = anomaly->event;
    if (size >= sizeof(struct summary))
        observation->state = anomaly->state;
    if (extra) {
        struct anomaly *copy = memcpy(observation + 1, anomaly, extra);
        observation->snapshot = &copy->snapshot;
        observation->file = &copy->file;
        observation->python = &copy->python;
    }
    return observation;
}
