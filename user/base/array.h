/* An array that grows at its end, up to a cap. */
#pragma once

#include <stddef.h>

/* Starts as zeros. The owner frees the items. */
struct array {
    void *items;
    size_t count, capacity;
};

/* A new last item of zeros, which may move the others. NULL at `most` items, or if memory ran out. */
void *array_append(struct array *array, size_t item_size, size_t most);
