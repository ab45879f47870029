/* The stacks behind one process's site keys. Native ones are unwound on a thread of the book's own, so that
 * no fault waits for them. All but that is on the watch's thread. */
#pragma once

#include <pthread.h>

#include "probe/kernel.h"
#include "target/stack.h"
#include "target/target.h"

struct sitebook;

/* The lock guards the target, and both must last until the book is settled for the last time. */
struct sitebook *sitebook_new(struct kernel *kernel, const struct target *target, pthread_mutex_t *lock);
/* Accepts NULL, as do all that follow. */
void sitebook_free(struct sitebook *book);

/* The sample may be cut short, as BPF sends it. */
void sitebook_add(struct sitebook *book, const struct site_sample *sample, size_t size);
/* Waits until all that was added has its names. The next two need that. */
void sitebook_settle(struct sitebook *book);

/* Equal for the keys of one stack. Zero for a key whose stack is not known. */
uint64_t sitebook_identity(const struct sitebook *book, uint64_t site);
/* One stack, or none if it is not known. The caller frees them. */
struct stacks sitebook_stack(const struct sitebook *book, uint64_t site);
