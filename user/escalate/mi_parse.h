/* The grammar of GDB/MI's output. A debugger may be the job's own, so depth and size have caps. */
#pragma once

#include <stdbool.h>

#include "base/json.h"

/* Parses `name=value,name=value` into an object; NULL if it is malformed. Tuples become objects, lists
 * arrays (without the names of their items), and all else cleaned strings. */
cJSON *mi_parse_results(const char *text);
/* Decodes the C string at *text, cutting it to fit, and moves past it. False if there is none. */
bool mi_parse_string(const char **text, char *out, size_t size);
