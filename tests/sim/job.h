/* A job scripted by its arguments, each a step: NAME or NAME=VALUE. */
#pragma once

#define FAILED_STATUS 3

struct step {
    const char *name;
    void (*run)(const char *value);
};

/* Both end with a row of zeros. */
extern const struct step device_steps[];
extern const struct step host_steps[];

long number(const char *value);
long milliseconds_now(void);
