/* Finds, in the end of a process's output, the lines that matter and what they say of its failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/phrase_set.h"

#define QUOTED_LINES 3
#define QUOTE_BYTES 320

enum words_kind {
    WORDS_UNCLEAR,
    WORDS_PROGRAM_ERROR, /* an exception or a check that points at the program or its input */
    WORDS_PANIC,         /* Go's runtime ended the program */
    WORDS_PEER,          /* it gave up on another process, which did not answer or went away */
    WORDS_DEVICE_MEMORY,
};

/* A scale of how much a line tells. */
enum line_weight {
    LINE_NOISE,
    LINE_PLAIN,
    LINE_TROUBLE, /* it has a word such as "failed" */
    LINE_ERROR,
    LINE_ASSERTION,
};

struct last_words {
    enum words_kind kind;
    enum line_weight weight;
    char quote[QUOTE_BYTES]; /* the most telling line */
    size_t count;
    char lines[QUOTED_LINES][QUOTE_BYTES]; /* that line and the next best, in the order of the output */

    /* The Python exception with which the output ends. What is not known is empty or zero. */
    char exception[QUOTE_BYTES];
    char file[200], function[64];
    unsigned line;
    bool is_unrelated_to_device; /* there is one, and nothing in it is about a device or its memory */
};

/* Removes the agent's own lines, and the messages that are marked as another rank's. The rank may be empty.
 */
void last_words_remove_others(char *text, const char *rank);
void last_words_read(const char *text, struct last_words *words);
/* Adds the phrases that give a line a meaning, in their usual case. */
void last_words_add_phrases(struct phrase_set *set, unsigned tag);
/* Whether the line goes on with one of PyTorch's messages in C++, of which only the first has the rank. */
bool last_words_continues(const char *text);
/* Whether it is one of the lines that come with an error, and add nothing to it. */
bool last_words_is_noise(const char *text);
