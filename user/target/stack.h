/* Symbolized native stacks. The strings come from a job's files and may hold any bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/contract.h"
#include "target/mappings.h"

#define MAX_FRAMES 96
#define MAX_THREADS 1024

/* Unknown parts are empty or zero. */
struct frame {
    uint64_t address;
    uint64_t offset; /* in the module's file */
    uint32_t line;
    uint32_t inlined;
    char function[200];
    char file[200];
    char module[128];
};

/* Innermost frame first. */
struct stack {
    uint32_t tid;
    uint32_t ns_tid;
    char name[COMM_BYTES];
    size_t count;
    struct frame *frames;
};

struct stacks {
    struct stack *items;
    size_t count;
};

void stacks_free(struct stacks *stacks);
/* Completes a frame that came from a helper or a debugger: ends its strings, and finds its module. */
void frame_locate(struct frame *frame, const struct mappings *mappings);
