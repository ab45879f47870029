/* A hash table of items of one size, each of which begins with its key. Items never move. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct table;

/* Keys are compared as bytes, so they must have no unset padding. NULL if memory ran out. */
struct table *table_new(size_t key_size, size_t item_size);
void table_free(struct table *table);

/* These two take a NULL table for an empty one. */
size_t table_count(const struct table *table);
void *table_find(const struct table *table, const void *key);
/* The item with that key; a new one is all zeros after its key. NULL if memory ran out. */
void *table_obtain(struct table *table, const void *key);
void table_remove(struct table *table, const void *key);
/* In no order. The visitor may remove the item that it is given, and may add none. */
void table_visit(const struct table *table, void (*visit)(void *context, void *item), void *context);
