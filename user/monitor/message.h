/* A message from the event loop to one process's monitor. */
#pragma once

#include "base/work_queue.h"
#include "detect/straggler.h"
#include "monitor/live_query.h"
#include "target/mappings.h"

/* A new kind needs a row in monitor.c, which says what happens to it when the monitor is behind. */
enum message_kind {
    /* From the kernel. */
    MESSAGE_MAPPED,         /* the process has mapped a file as code */
    MESSAGE_EXECED,         /* only the process table gets this one */
    MESSAGE_EVENT,          /* from BPF */
    MESSAGE_SITE,           /* the data is a struct site_sample */
    MESSAGE_MEMORY_RECORDS, /* the data is an array of struct memory_record */
    /* From the agent. */
    MESSAGE_OPEN,         /* read the process's identity and mappings */
    MESSAGE_PROBE,        /* update its probes */
    MESSAGE_SWITCH,       /* update its probes, because `faultline off` or `on` was run */
    MESSAGE_REARM,        /* the guard or the settings are new, so its holds must be armed again */
    MESSAGE_WINDOW,       /* a --window has ended */
    MESSAGE_ACTIVITY,     /* find out what the process is doing */
    MESSAGE_POLL,         /* twice a second, while a check wants that */
    MESSAGE_SAMPLE,       /* someone reads its counts of calls */
    MESSAGE_LOG,          /* the kernel log has new lines */
    MESSAGE_STALL,        /* its job has stalled, or the stall has changed or ended */
    MESSAGE_LATE,         /* it keeps its peers waiting; the data is a struct late_rank */
    MESSAGE_QUERY_STUCK,  /* `faultline stuck` */
    MESSAGE_QUERY_MEMORY, /* `faultline mem` */
    MESSAGE_SYNC,         /* asks for nothing: its answer shows that the earlier messages were handled */
    MESSAGE_END,
    MESSAGE_KINDS,
};

struct late_rank {
    struct lateness lateness;
    uint32_t peer_pid;
};

struct message {
    struct work_item item;
    enum message_kind kind;
    uint32_t pid;
    uint64_t time;
    struct mapping mapping;
    struct process_event *event;
    struct stall_membership stall;
    struct live_query *query; /* which waits for this pid until the message is freed */
    size_t most_sites;        /* for MESSAGE_QUERY_MEMORY */
    size_t size;
    _Alignas(uint64_t) char data[]; /* for MESSAGE_MAPPED, the file's path */
};

/* These return NULL if memory ran out. */
struct message *message_new(enum message_kind kind, uint32_t pid, uint64_t time);
struct message *message_of_mapping(uint32_t pid, const struct mapping *mapping);
struct message *message_of_data(enum message_kind kind, uint32_t pid, uint64_t time, const void *data,
                                size_t size);
void message_free(struct message *message);

/* Whether the monitor is to find out what the process is doing. */
static inline bool message_wants_look(const struct message *message)
{
    return message->kind == MESSAGE_ACTIVITY || message->kind == MESSAGE_QUERY_STUCK ||
           (message->kind == MESSAGE_STALL && message->stall.job.is_sudden);
}
