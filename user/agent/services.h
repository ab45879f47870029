/* What all watches share. Each part is safe on any thread. */
#pragma once

#include "escalate/escalator.h"
#include "incident/store.h"
#include "probe/library.h"

struct services {
    struct kernel *kernel;
    struct libraries *libraries;
    struct escalator *escalator;
    struct store *store;
    uint64_t started;
    const char *blindness; /* why calls' results are not seen; NULL if they are */
    unsigned busy;         /* how many mailboxes are at work */
};
