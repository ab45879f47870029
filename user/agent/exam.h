/* Finds out what a process is doing once its driver calls have stopped, without stopping it. */
#pragma once

#include "agent/subject.h"
#include "target/effort.h"

/* Starts as zeros. */
struct exam {
    uint64_t work; /* how many calls it had made at the last exam */
    uint64_t listened_at;
    unsigned misses; /* listens in a row that heard no polling */

    struct effort effort;
    uint64_t effort_at;
    bool has_seen_all_calls; /* none can have begun before its probes went in */
    bool is_in_nameless_call;
    unsigned gaps_seen;
    bool had_devices_open;
    bool is_checkpointed;
};

/* Brings the subject's pulse up to date. With at_once, does not wait for the silence to grow long. */
void exam_run(struct exam *exam, struct subject *subject, bool at_once);
