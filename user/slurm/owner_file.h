/* Adds text to a file of a job's owner, with that user's rights and none of root's. So a link leads nowhere
 * that the user could not write, and a file server that does not trust root takes the write. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct job_owner {
    const char *job;
    uint32_t uid, gid;
    const char *directory; /* the job's working directory; may be NULL */
};

/* Writes to the first that takes it: the batch job's own stderr file, or faultline-JOB.out in the working
 * directory or else in the home directory. Logs which it was, and returns by the deadline. */
int owner_file_append(const struct job_owner *owner, const char *text, uint64_t deadline,
                      struct error *error);
