/* Sorts more items than should be held in memory: sorted runs go to a nameless file, and are merged. */
#pragma once

#include <stddef.h>

struct sorter;

/* Holds run_items in memory. The file, if one is needed, is in $TMPDIR or /var/tmp. NULL if memory ran out.
 */
struct sorter *sorter_new(size_t item_size, size_t run_items, int (*compare)(const void *, const void *));
void sorter_free(struct sorter *sorter);
const char *sorter_folder(void);

/* These return a negative errno. Add every item first; then rewind and read as often as wanted. */
int sorter_add(struct sorter *sorter, const void *item);
int sorter_rewind(struct sorter *sorter);
/* Copies the next item out and returns 1, or 0 at the end. */
int sorter_next(struct sorter *sorter, void *item);
