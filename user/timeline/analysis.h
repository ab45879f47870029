/* Runs the detectors over a timeline, and gives what they found as one JSON document. */
#pragma once

#include "base/json.h"
#include "detect/step_leaks.h"
#include "timeline/timeline.h"

struct analysis_options {
    struct steps_options steps;
    uint64_t window; /* over which churn is judged; zero fits it to the timeline */
    bool with_curves;
};

/* The caller frees the document. docs/reference/timelines.md lists its members. */
int analysis_run(struct timeline *timeline, const struct analysis_options *options, cJSON **document,
                 struct error *error);
/* Takes out what with_curves added. */
void analysis_drop_curves(cJSON *document);
