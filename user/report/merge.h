/* Joins the summaries of one job's incidents on many nodes, and names its first failure. */
#pragma once

#include "base/json.h"

/* Each summary has a time, and there is at least one. The result has copies: `first`, and in `others` the
 * rest of the job's latest run, each with its `offset_ms`. NULL if memory ran out. */
cJSON *merge_summaries(const cJSON *summaries);
