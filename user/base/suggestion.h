/* Finds the name that a mistyped word was probably meant to be. */
#pragma once

#include <stddef.h>

/* Starts with the word alone. The word ends at its first "=". */
struct suggestion {
    const char *word;
    const char *best; /* NULL while no name is close */
    size_t distance;
};

/* The name must outlive the suggestion. Of names that are equally close, the first stays. */
void suggestion_consider(struct suggestion *suggestion, const char *name);
