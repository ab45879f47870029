/* Reads Python's tracebacks out of a job's output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TRACEBACK_HEADING "Traceback (most recent call last):"

struct traceback {
    char exception[320]; /* its first line, such as "KeyError: 'label'" */
    /* The innermost frame of the program's own, or else the innermost of all. The line is zero if there is
     * none. */
    char file[200], function[64];
    unsigned line;
    const char *chain; /* where the first of the tracebacks that led to this one begins in the text */
    const char *end;   /* of the exception's first line */
};

/* Finds the last traceback that has its exception; its start may be cut off. Tracebacks that Python reports
 * as ignored do not count. Returns false if there is none. */
bool traceback_find_last(const char *text, struct traceback *traceback);
/* Whether a Python file is a library's, and not the program's own. */
bool traceback_is_installed(const char *file);
