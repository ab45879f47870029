/* The steps of escalation by name, and which of them a pod gets when it asks. */
#pragma once

#include "base/error.h"

/* Every step above LADDER_FATAL includes it. */
enum ladder_step {
    LADDER_OFF = 1 << 0,
    LADDER_FATAL = 1 << 1,
    LADDER_HANG = 1 << 2,
    LADDER_REPEAT = 1 << 3,
    LADDER_DEVICE = 1 << 4,
};

/* "off", or a list such as "fatal,hang". */
int ladder_read(const char *text, unsigned *steps, struct error *error);
/* With no wish, the usual steps; else those wished for that are usual or allowed. */
unsigned ladder_grant(unsigned usual, unsigned allowed, unsigned wished);
