/* Slow work that belongs to no one process, done on a thread beside the event loop. */
#pragma once

#include "agent/services.h"
#include "agent/survey.h"

struct chores;

int chores_new(struct services *services, struct chores **chores);
/* Finishes on its own thread. */
void chores_free(struct chores *chores);

/* Looks for drivers among the mappings of that process in scope, or of all for pid 0. */
void chores_scan(struct chores *chores, uint32_t pid);
/* Readable while a scan's finds wait to be taken. */
int chores_fd(const struct chores *chores);
bool chores_take_find(struct chores *chores, struct who *who);

void chores_sweep_ranges(struct chores *chores);
void chores_file_entry(struct chores *chores, const struct log_entry *entry);
/* Apart from the watches, so that one which is busy with a debugger holds up no live view. */
void chores_list_holders(struct chores *chores, struct survey *survey);
/* Sets the services' switch at once, and then sees to the file-wide probes. The survey may be NULL. */
void chores_switch(struct chores *chores, bool is_on, struct survey *survey);
