#include "base/clock.h"

#include <limits.h>

uint64_t clock_read(clockid_t clock)
{
    struct timespec time = {0};

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

uint64_t clock_to_wall(uint64_t instant)
{
    return clock_read(CLOCK_REALTIME) - clock_now() + instant;
}

struct timespec clock_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / SECOND),
                             .tv_nsec = (long)(nanoseconds % SECOND)};
}

void clock_sleep(uint64_t duration)
{
    struct timespec time = clock_timespec(duration);

    nanosleep(&time, NULL);
}

int clock_poll_timeout(uint64_t deadline)
{
    uint64_t now = clock_now();
    uint64_t left = deadline > now ? (deadline - now - 1) / MILLISECOND + 1 : 0;

    return left > INT_MAX ? INT_MAX : (int)left;
}

void clock_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}
