/* Names an address: function, file and line, with the functions inlined there. For confined helpers only. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>

#include "target/stack.h"

struct symbols;

/* The caller frees it with free(). */
struct symbols *symbols_new(Dwfl *dwfl);
/* Fills at least one frame and at most room, innermost first, and returns how many. */
size_t symbols_describe(struct symbols *symbols, uint64_t address, bool with_lines, struct frame *frames,
                        size_t room);
