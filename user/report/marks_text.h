/* The step, spans and requests of an incident, as lines of its screen. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

/* Prints nothing for NULL. */
void marks_text(FILE *out, const cJSON *marks, bool is_whole);
