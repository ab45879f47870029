/* The reader of each kind of memory timeline, and the choice between them. */
#pragma once

#include "format/input.h"
#include "format/profile.h"

/* Tells the kind by the contents, and prints the warnings. A profile that is returned has events. */
int profile_read(const char *path, struct profile **profile, struct error *error);

int torch_trace_read(struct profile *profile, struct input *input, struct error *error);
int npu_profile_read(struct profile *profile, struct error *error);
int memscope_csv_read(struct profile *profile, struct input *input, struct error *error);
int memscope_database_read(struct profile *profile, struct error *error);
