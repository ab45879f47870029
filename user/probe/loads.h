/* Reports each executable mapping and each exec as it happens, from perf's side band: no system call is
 * traced for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "target/mappings.h"

struct loads_handlers {
    /* The mapping lives until the handler returns. */
    void (*mapped)(void *context, uint32_t pid, const struct mapping *mapping);
    void (*execed)(void *context, uint32_t pid, uint64_t time);
    void (*lost)(void *context, uint64_t count);
    void *context;
};

struct loads;

int loads_new(const struct loads_handlers *handlers, struct loads **loads, struct error *error);
void loads_free(struct loads *loads);
/* One descriptor a processor, each readable when it has news; -1 past the last. */
int loads_fd(const struct loads *loads, size_t index);
void loads_drain(struct loads *loads);
