/* Judges each job as a whole, and tells its ranks' watches when it stalls. Event loop only. */
#pragma once

#include "agent/roster.h"

struct vigil;

struct vigil *vigil_new(struct roster *roster, uint64_t hang_after);
void vigil_set_patience(struct vigil *vigil, uint64_t hang_after);
void vigil_free(struct vigil *vigil);
/* Judges by the last exams, and asks for the next. Call it every vigil_period(). */
void vigil_tick(struct vigil *vigil);
uint64_t vigil_period(uint64_t hang_after);
