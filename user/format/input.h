/* A large file in pieces, gzipped or not. Text with a byte order mark comes out as UTF-8 without one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define INPUT_MAX_BYTES (1ULL << 37)

struct input_state;

struct input {
    const char *path;
    const char *data; /* the current piece; empty at the end */
    size_t size;
    bool is_plain_file;
    bool is_cut_off; /* gzip's stream ended early */
    struct input_state *state;
};

/* Reads the first piece. "-" is standard input. Close it also after a failure. */
int input_open(struct input *input, const char *path, struct error *error);
int input_advance(struct input *input, struct error *error);
void input_close(struct input *input);
