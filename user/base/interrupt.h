/* Puts off Ctrl-C and its like while a draft exists, so that it is removed before the signal ends us. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Returns the mask to restore. */
sigset_t interrupt_defer(void);
void interrupt_restore(const sigset_t *mask);
#define AUTO_INTERRUPT __attribute__((cleanup(interrupt_restore)))

/* Long work asks this now and then, and gives up if so. */
bool interrupt_is_waiting(void);
