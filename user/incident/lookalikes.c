#include "incident/lookalikes.h"

#include <stdlib.h>

#include "base/text.h"

static uint64_t hash_frames(uint64_t hash, const struct frame *frames, size_t count, bool with_lines)
{
    for (const struct frame *frame = frames; frame < frames + count; frame++)
        if (!*frame->module || !frame_is_plumbing(frame))
            hash = text_hash(hash + (with_lines ? frame->line : 0), frame->function);
    return hash;
}

/* Only a thread that is inside a call stands still enough for its lines to count. */
static uint64_t look_of(const struct casualty *casualty)
{
    enum activity activity = casualty->standstill.pulse.activity;
    const struct stack *stack = casualty->stacks.items;
    uint64_t hash = HASH_START + activity;

    if (!casualty->stacks.count || (activity != ACTIVITY_IN_CALL && activity != ACTIVITY_ELSEWHERE))
        return hash;
    hash = text_hash(hash, stack->call ? stack->call : "");
    if (stack->python_count)
        return hash_frames(hash, stack->python, stack->python_count, stack->call);
    return hash_frames(hash, stack->frames, stack->count, stack->call);
}

bool lookalikes_include(const struct group *group, const struct casualty *casualty, uint64_t wave)
{
    return casualty_is_stalled(casualty) && casualty->standstill.wave == wave &&
           look_of(casualty) == group->look;
}

/* The stopped; then the fewest; then those who do not wait. */
static int by_oddness(const void *a, const void *b)
{
    const struct group *first = a;
    const struct group *second = b;

    if ((first->activity == ACTIVITY_STOPPED) != (second->activity == ACTIVITY_STOPPED))
        return first->activity == ACTIVITY_STOPPED ? -1 : 1;
    if (first->size != second->size)
        return first->size < second->size ? -1 : 1;
    if (first->activity != second->activity)
        return first->activity < second->activity ? -1 : 1;
    return first->first < second->first ? -1 : 1;
}

void lookalikes_sort(struct lookalikes *groups, struct casualty *const *casualties, size_t count,
                     uint64_t wave)
{
    groups->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!casualty_is_stalled(casualties[i]) || casualties[i]->standstill.wave != wave)
            continue;
        uint64_t look = look_of(casualties[i]);
        struct group *group = groups->items;
        while (group < groups->items + groups->count && group->look != look)
            group++;
        if (group == groups->items + groups->count)
            groups->items[groups->count++] =
                (struct group){look, 0, i, casualties[i]->standstill.pulse.activity};
        group->size++;
    }
    qsort(groups->items, groups->count, sizeof(struct group), by_oddness);

    const struct group *odd = groups->items;
    const struct group *usual = odd + (groups->count ? groups->count - 1 : 0);
    groups->has_odd = groups->count > 1 && (odd->size < usual->size || odd->activity != usual->activity);
}
