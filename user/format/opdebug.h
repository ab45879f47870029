/* Reads Ascend's overflow dumps: an Opdebug file, or the bare buffer from one, in either layout. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"

#define OPDEBUG_PREFIX "Opdebug."

/* Whether the file begins as a dump or a buffer does. It may still be damaged. */
bool opdebug_is_one(int file);
/* Gives {layout, overflowed, unit, model, stream, task, status, units, operator}; the caller frees it. The
 * operator, {type, name, file}, comes from the dump beside it in the directory, which may be -1. */
int opdebug_read(int file, int directory, const char *name, cJSON **dump, struct error *error);
/* One sentence about such an object, with its full stop. Returns out. */
char *opdebug_summary(char *out, size_t size, const cJSON *dump);
