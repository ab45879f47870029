/* Gives a failure one id when two agents on one store both see it, as in a rolling update. The other agent's
 * incident of the same failure is called a twin. */
#pragma once

#include "store/database.h"
#include "store/row.h"

/* These run inside the transaction that stores the row. */

/* If the row was never stored and has a twin, this puts the twin's id in row->sharing and returns true. */
bool twins_find(const struct store *store, const struct store_row *row);
/* Whether another agent has stored more under the row's id, and came to the same finding. */
bool twins_has_better(const struct store *store, const struct store_row *row);
/* Records what other agents find the row by, besides its processes. */
bool twins_add_keys(const struct store *store, const struct store_row *row);
