/* Device memory as text for a person: the live views, a recording's summary, and an incident's lines. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

void memory_text_top(FILE *out, const cJSON *processes, int most_rows);
void memory_text_holders(FILE *out, const cJSON *view, bool whole_stacks);
void memory_text_recording(FILE *out, const cJSON *summary);
/* Prints nothing for an incident that is not about memory. */
void memory_text_incident(FILE *out, const cJSON *incident, bool is_whole);
