/* Sorts more items than should be held in memory: sorted runs go to a nameless file, and are merged. */
#pragma once

#include <stddef.h>

struct spool;

/* Holds run_items in memory. The file, if one is needed, is in $TMPDIR or /var/tmp. NULL if memory ran out.
 */
struct spool *spool_new(size_t item_size, size_t run_items, int (*compare)(const void *, const void *));
void spool_free(struct spool *spool);
const char *spool_folder(void);

/* These return a negative errno. Add every item first; then rewind and read as often as wanted. */
int spool_add(struct spool *spool, const void *item);
int spool_rewind(struct spool *spool);
/* Copies the next item out and returns 1, or 0 at the end. */
int spool_next(struct spool *spool, void *item);
