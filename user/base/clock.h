/* Time. Every instant in the program is CLOCK_MONOTONIC nanoseconds until it is stored or shown. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define DAY (24 * 60 * MINUTE)

/* Zero if that clock cannot be read. */
uint64_t clock_read(clockid_t clock);
uint64_t clock_now(void);
/* Nanoseconds since 1970 of a monotonic instant. */
uint64_t clock_to_wall(uint64_t instant);
struct timespec clock_timespec(uint64_t nanoseconds);
void clock_sleep(uint64_t duration);
/* The timeout that makes poll() return at the deadline. */
int clock_poll_timeout(uint64_t deadline);
/* Makes a condition for which pthread_cond_timedwait() takes a monotonic instant. */
void clock_condition_init(pthread_cond_t *condition);
