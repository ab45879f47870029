/* What the commands that read the store have in common: their flags, and opening it. */
#pragma once

#include <stdbool.h>

#include "incident/store.h"

struct reader {
    const char *usage;
    bool explains_one; /* takes a key and --threads */
    /* Filled from the command line. */
    bool json;
    bool threads;
    const char *key;
    /* Returns a negative errno with the error set, or the exit status. */
    int (*read)(const struct reader *reader, struct store *store, struct error *error);
};

/* Returns the exit status. */
int reader_run(struct reader *reader, char **argv);
