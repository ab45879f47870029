/* One bounded collection of a process's marks into a trace, for `faultline profile` and for the agent. */
#pragma once

#include "agent/marks_sources.h"
#include "report/marks_trace.h"

struct profile_options {
    FILE *out;
    uint64_t cap;      /* in bytes */
    uint64_t duration; /* the longest that it may take */
    uint32_t steps;    /* whole ones; zero for no such limit */
    int level;         /* zero for the job's own */
    bool with_lead_up; /* it begins with the last of what the job has recorded already */
    /* If not NULL, it switches nothing on, and follows the collection that the job began in this area. */
    const struct marks_view *followed;
};

enum profile_ending {
    PROFILE_CUT_SHORT,
    PROFILE_DURATION,
    PROFILE_STEPS,
    PROFILE_SIZE,
    PROFILE_JOB_STOPPED, /* its own collection */
    PROFILE_PROCESS_ENDED,
};

struct profile_summary {
    struct marks_tally tally;
    enum profile_ending ending;
    uint32_t steps;
    uint64_t duration;
};

struct profile;

/* The sources and the target must outlive it. -EBUSY if another profile has the job. */
int profile_begin(struct marks_sources *sources, const struct target *target,
                  const struct profile_options *options, struct profile **profile, struct error *error);
/* Call it at least every second. Returns false when it is time for the end. */
bool profile_advance(struct profile *profile);
/* Switches collection off, completes the trace and frees the profile. The stream stays open. */
struct profile_summary profile_end(struct profile *profile);
