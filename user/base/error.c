#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, const char *format, ...)
{
    struct error result; /* an argument may be the error's own text */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    *error = result;
}

int error_format_errno(struct error *error, const char *format, ...)
{
    int code = errno;
    struct error context;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context.text, sizeof(context.text), format, arguments);
    va_end(arguments);
    error_format(error, "%s: %s", context.text, strerror(code));
    return code;
}
