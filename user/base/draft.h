/* An output file that appears whole or not at all: it is written beside its place, and renamed into it. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/error.h"

/* Starts as zeros. Write through the stream, or give the temporary name to a library. */
struct draft {
    FILE *stream;
    const char *path;
    char temporary[PATH_MAX];
};

/* Makes the folders above the path, which must outlive the draft. The umask applies to the mode. */
int draft_open(struct draft *draft, const char *path, unsigned mode, struct error *error);
int draft_commit(struct draft *draft, struct error *error);
/* Removes a draft that was not committed. */
void draft_discard(struct draft *draft);
#define AUTO_DRAFT __attribute__((cleanup(draft_discard)))
