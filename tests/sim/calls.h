/* One vendor's calls under the names that the scripted job uses. Each returns the driver's result. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int call_init(int device);
int call_allocate(uint64_t *address, uint64_t size);
int call_free(uint64_t address);
int call_free_host(void);
int call_copy(void);
int call_launch(const char *kernel);
bool call_is_busy(void);
int wait_for_device(void);
const char *call_error_text(int error);
