#include "target/stack.h"

#include <stdlib.h>

#include "base/text.h"

void stacks_free(struct stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        free(stacks->items[i].frames);
    free(stacks->items);
    *stacks = (struct stacks){0};
}

void frame_locate(struct frame *frame, const struct mappings *mappings)
{
    const struct mapping *mapping = mappings_at(mappings, frame->address);

    TEXT_TERMINATE(frame->function);
    TEXT_TERMINATE(frame->file);
    TEXT_COPY(frame->module, mapping ? text_basename(mapping->path) : NULL);
    frame->offset = mapping ? frame->address - mapping->start + mapping->offset : 0;
}
