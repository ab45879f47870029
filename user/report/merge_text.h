/* A job's failure across nodes, as one screen. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

/* For what merge_summaries() gives. Nodes with the same kind of incident share a line, unless is_whole. */
void merge_text(FILE *out, const cJSON *merged, bool is_whole);
