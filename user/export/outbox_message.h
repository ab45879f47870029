/* Names one message that waits in an outbox. */
#pragma once

#include <stdint.h>

struct outbox_message {
    char name[128];
    uint64_t age;
    uint64_t written; /* of a file, by the wall clock */
    uint64_t serial;  /* of a message in memory, and otherwise zero */
};
