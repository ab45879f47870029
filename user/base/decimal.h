/* Decimal numbers read exactly: a time in nanoseconds has more digits than a double keeps. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The number times 10^shift, rounded. Takes a sign, a fraction and an exponent. Values from 2^63 to
 * 2^64 - 1, which addresses may have, come out negative. False for anything else. */
bool decimal_parse(const char *text, size_t length, int shift, int64_t *value);
