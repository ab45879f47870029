/* A memory timeline read from some tool's file. Readers add events in any order; playback.h gives them
 * back by time. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/lexicon.h"
#include "base/sorter.h"
#include "detect/memory_event.h"

#define PROFILE_MAX_EVENTS (1 << 28)
#define PROFILE_MAX_WARNINGS 8
#define PROFILE_MAX_TIME (1LL << 62)
#define PROFILE_MAX_SIZE (1LL << 50)
#define PROFILE_OOM_TYPE "OOM_TRIGGER"

/* An event's site is its two stacks, as numbers in the lexicon. */
#define SITE_OF(python, native) ((uint64_t)(python) << 32 | (native))
#define SITE_PYTHON(site) ((uint32_t)((site) >> 32))
#define SITE_NATIVE(site) ((uint32_t)(site))

/* A step mark's size is the number that the file gives the step, plus one; zero if it gives none.
 * A MEMORY_OP_SPAN in POOL_DRIVER is a call that allocates or frees, and in any other pool an operator. */
struct profile_entry {
    struct memory_event event;
    uint64_t order;                                   /* among events of one time */
    uint64_t allocation_id;                           /* plus one */
    uint32_t category, type, name, owner, attributes; /* in the lexicon; as in struct memscope_notes */
};

enum profile_format {
    PROFILE_TORCH_TRACE,
    PROFILE_TORCH_NPU,
    PROFILE_MEMSCOPE_CSV,
    PROFILE_MEMSCOPE_DATABASE,
};

struct profile {
    const char *path;
    enum profile_format format;
    struct lexicon *texts;
    struct sorter *entries;
    uint64_t counts[MEMORY_OTHER + 1], total;
    uint64_t base_time; /* playback adds it to every time, and so do the rest of us to these four */
    uint64_t first_time, last_start, last_time, last_block_time;
    bool is_cut_off;
    bool has_lost_events; /* by its own word */
    size_t warning_count;
    struct error warnings[PROFILE_MAX_WARNINGS];
};

/* The path must outlive it. NULL if memory ran out. */
struct profile *profile_new(const char *path);
void profile_free(struct profile **profile);
#define AUTO_PROFILE __attribute__((cleanup(profile_free)))

int profile_add(struct profile *profile, const struct profile_entry *entry, struct error *error);
/* A MEMORY_OP_SPAN. One that PyTorch's profiler wraps around a step becomes that step's two marks. */
int profile_add_operator(struct profile *profile, struct profile_entry *span, const char *name, size_t length,
                         struct error *error);
/* Sets the kind and size from an amount that is negative for a free. False if no block is that large. */
bool profile_set_amount(struct memory_event *event, int64_t amount);
void profile_warn(struct profile *profile, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Explains a failure of the sorter or, for zero, of the lexicon if that is full. */
int profile_check(const struct profile *profile, int result, struct error *error);

bool profile_is_memscope(const struct profile *profile);
