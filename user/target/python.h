/* Python stacks, from a living process's memory or from the copy that BPF made. Both are hostile input. */
#pragma once

#include "target/stack.h"
#include "target/target.h"

/* Gives each of the stacks its Python frames, without stopping the process. */
void python_read_stacks(const struct target *target, struct stacks *stacks);
void python_read_trace(const struct python_trace *trace, struct stack *stack);
/* Names a frame that BPF noted earlier; false if its code is gone. */
bool python_name_frame(const struct target *target, const struct python_frame *noted, struct frame *frame);
