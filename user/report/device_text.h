/* A debugger's device state as text. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/json.h"

/* Accepts NULL. Registers, source and the far instructions show only with is_whole. */
void device_text(FILE *out, const cJSON *state, bool is_whole);
