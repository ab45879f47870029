/* A member is one process's part in an incident: its finding, and the evidence for it. */
#pragma once

#include "detect/finding.h"
#include "detect/hang.h"
#include "escalate/gdb_queries.h"
#include "format/comm_error.h"
#include "format/last_words.h"
#include "incident/evidence.h"
#include "incident/history.h"
#include "incident/recent_xids.h"
#include "target/devices.h"

/* How many processes one incident lists. */
#define MAX_MEMBERS 128

/* A process's part in its job's stall. */
struct stall_membership {
    uint64_t id;      /* equal for all the ranks of one stall */
    size_t ranks;     /* how many ranks take part */
    struct stall job; /* the judgement on the job as a whole */
    uint64_t declared_at;
    struct activity activity; /* what this process was doing */
    uint64_t recovered_at;
    bool has_given_up; /* it aborted or exited while it waited, which confirms a provisional stall */
    size_t ended_count;
    int32_t ended_ranks[4]; /* that the job has had on this node, and no longer has */
};

/* How the agent sees a process's failed calls. */
enum failure_method {
    METHOD_UNKNOWN, /* none of the process's drivers was probed */
    METHOD_NONE,
    METHOD_ERROR_LOOKUPS,
    METHOD_RETURN_PROBES,
    METHOD_FAILURE_LOG,
};

struct failure_detection {
    enum failure_method method;
    char why_no_log[120];
};

/* The call that gave the cause's code, and the driver's explanation in words. */
struct failed_call {
    char name[CALL_NAME_BYTES];
    size_t line_count;
    char lines[LOG_LINES][320];
};

/* The fields are what a member of any kind has. What only some findings have goes into the set of evidence.
 */
struct member {
    uint64_t serial; /* equal for all the versions of one member, as its evidence arrives */
    enum finding_kind kind;
    uint64_t time;
    uint64_t job;
    uint64_t worked_at;               /* when the activity check last saw the process working */
    enum activity_kind last_activity; /* before the finding */
    struct process_ids ids;
    struct identity identity;
    char device[DEVICE_NAME_BYTES]; /* the one that it was using */
    struct device_set devices;      /* that one, and the others on which it has memory */

    bool has_cause;
    struct event_header cause;
    struct failed_call call;
    struct mapped_file file; /* behind the address of a SIGBUS */
    struct failure_detection failure_detection;
    bool has_estimated_calls;   /* its waits were only sampled */
    struct process_state state; /* at the cause */
    struct stall_membership stall;
    uint64_t recovered_at; /* when the process worked again after its device fault; else zero */

    struct stacks stacks;     /* the thread that matters most comes first */
    struct error stack_error; /* why the stacks are incomplete, or empty */
    char python_error[96];    /* why there is no Python stack, or empty */
    struct log_excerpt log;
    char stderr_tail[STDERR_TAIL + 1];
    struct last_words stderr_words, stdout_words;
    struct comm_error comm_error; /* in its output */
    struct history history;
    struct evidence_set evidence;

    struct debugger_report debugger;
    const char
        *why_no_wait; /* why it did not wait on its exception although `arm` had asked for that; or NULL */
    uint64_t paused;
    uint64_t ended_at;
    int wait_status;
    bool has_ended;
    bool is_exception_uncaught;  /* the one in stderr_words is known to be its own, and to have ended it */
    uint64_t losses[LOSS_KINDS]; /* events that the node lost while this process was monitored */
};

struct member *member_copy(const struct member *member);
void member_free(struct member *member);

/* Copies the event, and the data that came with it. */
void member_set_cause(struct member *member, const struct process_event *cause);
/* Takes the ends of the process's output. Of stdout, only lines that tell of an error are kept. */
void member_set_output(struct member *member, const char *stderr_tail, const char *stdout_tail);
/* Those of stderr, unless stdout tells more. */
const struct last_words *member_words(const struct member *member);
/* Whether Python was shutting down after an exception that points at the program or its input. */
bool member_has_uncaught_bug(const struct member *member);
/* Whether the process ended because another one did not answer or went away. */
bool member_gave_up_on_peer(const struct member *member);
/* Whether its device gave an error that says nothing of who is at fault, as one that waits for a peer does.
 */
bool member_has_unclear_fault(const struct member *member);
/* The line of the kernel log about this process that is the cause of its failure, or NULL. */
const struct log_entry *member_log_cause(const struct member *member);
/* Equal for all the members of one process, also those that another agent made. */
uint64_t member_process_key(const struct member *member);
/* The vendor whose driver it has called; NULL if none is known. */
const struct vendor *member_vendor(const struct member *member);
/* Whether a failure of its device would show in the lines of the kernel log that the agent knows. */
bool member_is_in_kernel_log(const struct member *member);

const struct finding_properties *member_kind(const struct member *member);
/* If the cause is a driver's error, returns its vendor and sets *code, to NULL for a code outside the tables.
 */
const struct vendor *member_driver_error(const struct member *member, const struct code **code);
/* Writes "rank 5", or the program's name. Returns out. */
char *member_name(char *out, size_t size, const struct member *member);
/* The innermost frame of the program's own code, in Python if there is a Python stack. May be NULL. */
const struct frame *member_stack_site(const struct member *member);
/* The line to show: that frame, unless the evidence names a better one. */
const struct frame *member_site(const struct member *member);

/* Writes the file's path without that many of its last components. Returns out. */
char *mapped_file_path(char *out, size_t size, const struct mapped_file *file, size_t without);
