/* Gives an allocation the stacks that a profiler leaves implicit: the Python calls and the operators that
 * were open on its thread. */
#pragma once

#include "format/profile.h"

struct enclosure;

/* NULL if memory ran out. */
struct enclosure *enclosure_new(struct lexicon *texts);
void enclosure_free(struct enclosure *enclosure);
/* Takes entries in order of time, and fills in whichever stack a MEMORY_MALLOC lacks. */
void enclosure_observe(struct enclosure *enclosure, struct profile_entry *entry);
