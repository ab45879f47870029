/* Reads a frame as gdb prints it: [#N] [ADDRESS in] FUNCTION[<<<GRID,BLOCK>>>] (ARGUMENTS) [at FILE:LINE]. */
#pragma once

#include "base/json.h"

/* An object with function, and any of address, file, line, arguments, grid_dim and block_dim; or NULL. */
cJSON *gdb_frame_parse(const char *line);
/* Adds "(X,Y,Z)" as an array. Returns what follows it, or NULL if the text does not begin with one. */
const char *gdb_add_triple(cJSON *object, const char *name, const char *text);
/* Adds "NAME = VALUE" or "NAME=VALUE" to an array. */
void gdb_add_variable(cJSON *array, const char *text, size_t length);
