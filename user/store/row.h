/* An incident as the store takes it: its document, and the keys that find it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A process or a device that has part in an incident. Texts may be empty. */
struct store_party {
    uint32_t pid;
    const char *pod, *job, *container, *device;
    uint64_t fingerprint; /* of the process's own device fault; zero if it had none */
    uint64_t process;     /* as member_process_key() gives it; zero for a device */
    uint64_t job_key;     /* equal for the processes of one job */
    const char *role;     /* "warning", "fault", "stall", "gave up" or "end" */
    const char *kind;
    int code;     /* the driver's, or zero */
    bool is_over; /* the process has recovered */
};

/* What an agent remembers of one incident, so that another agent on the store can share its id. */
struct store_sharing {
    uint64_t agent_started; /* in nanoseconds since 1970 */
    bool (*is_own)(void *context, const char *id);
    void *context;
    size_t stored_bytes; /* of the last document that this agent stored; zero before the first */
    char twin[13];       /* the id under which another agent has stored the same failure, or empty */
};

struct store_row {
    const char *id;
    uint64_t wall_time;
    uint64_t fingerprint;
    uint32_t tenant; /* the tenant and the workload are zero for a device's own incident */
    uint64_t workload;
    bool is_hardware;
    bool is_provisional;
    const struct store_party *parties; /* the first cause comes first */
    size_t party_count;
    const char *document;
    struct store_sharing *sharing; /* may be NULL */
};
