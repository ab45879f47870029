/* How a device's memory stood when one process was last refused some. Most refusals are got over, so this is
 * kept in silence until the process fails. On its watch's thread only. */
#pragma once

#include "agent/room.h"
#include "base/table.h"

#define LISTED_BLOCKS 10

struct block_list {
    size_t count;
    struct range items[LISTED_BLOCKS];
};

/* Starts as zeros. */
struct shortage {
    struct refusal refusal;
    uint64_t not_before; /* the next look at the ledger */
    struct block_list largest, newest;
    struct table *ranges; /* not yet counted: the process had gone, and its exit will tell what it freed */
    struct table *holdings;
    struct room room;
};

/* Call with the state that came with the refusal: a failing program frees its memory before it exits. */
void shortage_note(struct shortage *shortage, const struct subject *subject);
/* Gives the casualty the site and the evidence of the subject's latest refusal. */
void shortage_explain(struct shortage *shortage, const struct subject *subject, struct casualty *casualty);
void shortage_clear(struct shortage *shortage);
