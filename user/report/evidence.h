/* One process and its evidence as members of a JSON object. */
#pragma once

#include "base/json.h"
#include "incident/casualty.h"

void evidence_add_process(cJSON *object, const struct casualty *casualty);
/* Offsets count from zero. */
void evidence_add(cJSON *object, const struct casualty *casualty, uint64_t zero, bool with_threads);
void evidence_add_debugger(cJSON *object, const struct debugger_report *report);
void evidence_add_frame(cJSON *object, const char *name, const struct frame *frame);
/* Adds stack, python_stack or both. */
void evidence_add_stack(cJSON *object, const struct stack *stack);
