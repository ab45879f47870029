/* Who holds what on one device of the node, by the ledgers and by NVML. */
#pragma once

#include "agent/subject.h"

/* Starts as zeros. */
struct room {
    uint64_t capacity; /* zero if unknown */
    int64_t used;
    cJSON *holders;
};

/* For the device behind one of the subject's accounts, of which it holds that much. Does not block. */
void room_measure(struct room *room, const struct subject *subject, unsigned account, int64_t own_bytes);
/* Adds what only the driver knows: contexts' overhead, and processes that have no ledger. May block. */
void room_ask_driver(struct room *room, const struct subject *subject, unsigned account);
void room_clear(struct room *room);
