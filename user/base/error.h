/* Errors that carry their explanation to the user, and the log. */
#pragma once

#define EXIT_USAGE 2

struct error {
    char text[512];
};

void error_format(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends ": " and errno's text, and returns errno. */
int error_format_errno(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int error_negative(int code)
{
    return code > 0 ? -code : -1;
}

/* error_set() and error_errno() fill the error, and evaluate to a negative errno for the caller to return. */
#define error_set(error, code, ...) (error_format(error, __VA_ARGS__), error_negative(code))
#define error_errno(error, ...) error_negative(error_format_errno(error, __VA_ARGS__))

#define LOG_PREFIX "faultline: "

/* Prints one line on stderr after LOG_PREFIX, with control characters escaped. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Prints a line of any length as it is. */
void log_document(const char *text);

typedef void log_writer(const char *prefix, const char *text);
/* Gives each line to that function in place of stderr. NULL undoes it. */
void log_redirect(log_writer *writer);
