#include "base/colour.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const codes[] = {
    [COLOUR_BOLD] = "1", [COLOUR_BAD] = "1;31", [COLOUR_WARNING] = "33", [COLOUR_GOOD] = "32"};

static bool shows_colour(FILE *out)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

    return !(refusal && *refusal) && terminal && *terminal && strcmp(terminal, "dumb") != 0 &&
           isatty(fileno(out));
}

void colour_print(FILE *out, enum colour colour, const char *format, ...)
{
    bool is_shown = colour != COLOUR_NONE && shows_colour(out);
    va_list arguments;

    if (is_shown)
        fprintf(out, "\033[%sm", codes[colour]);
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    if (is_shown)
        fputs("\033[0m", out);
}
