/* Colour for a person at a terminal. Any other stream gets plain text, and so does a terminal if NO_COLOR is
 * set or TERM is "dumb". Colour only repeats what the words say. */
#pragma once

#include <stdio.h>

enum colour {
    COLOUR_NONE,
    COLOUR_BOLD,
    COLOUR_BAD,
    COLOUR_WARNING,
    COLOUR_GOOD
};

/* Like fprintf(). The text must be clean already, and should not end its line. */
void colour_print(FILE *out, enum colour colour, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
