/* The launches that were in flight at an incident, as lines of its screen. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

/* Prints nothing for NULL. */
void launch_text(FILE *out, const cJSON *launches, bool is_whole);
