/* Decodes the three formats in which CPython maps instructions to lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The line of the instruction at that byte of the code; zero if it has none, or the table ends first. */
uint32_t python_line(unsigned minor, const uint8_t *table, size_t size, int first_line, uint64_t position);
