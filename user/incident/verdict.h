/* What an incident means: the cause in a sentence, who is to blame, what to do, and what is not known. */
#pragma once

#include "incident/incident.h"
#include "vendor/vendor.h"

struct verdict {
    char summary[512];
    enum blame blame;
    const char *grounds; /* for the blame */
    const char *advice;
    const char *unknown; /* may be NULL, as may all below */
    const char *next;
    const struct vendor *vendor; /* if a driver's error is the cause */
    const struct code *code;
    const struct frame *site; /* the innermost frame of the program's own */
    uint64_t fingerprint;
};

/* The verdict points into the incident. */
void verdict_reach(const struct incident *incident, struct verdict *verdict);
