#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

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

static log_writer *redirected; /* atomic */

void log_redirect(log_writer *writer)
{
    __atomic_store_n(&redirected, writer, __ATOMIC_RELEASE);
}

static void print(const char *prefix, const char *text)
{
    log_writer *writer = __atomic_load_n(&redirected, __ATOMIC_ACQUIRE);

    if (writer)
        writer(prefix, text);
    else
        fprintf(stderr, "%s%s\n", prefix, text);
}

void log_document(const char *text)
{
    print("", text);
}

void log_line(const char *format, ...)
{
    char raw[1024];
    char clean[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    print(LOG_PREFIX, text_clean(clean, sizeof(clean), raw));
}
