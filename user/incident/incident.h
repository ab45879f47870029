/* A finding with its evidence. It keeps its id while more evidence arrives. */
#pragma once

#include "detect/finding.h"
#include "escalate/capture.h"
#include "incident/history.h"
#include "target/target.h"

#define INCIDENT_SCHEMA 1

struct incident {
    char id[13];
    uint64_t time;
    uint64_t wall_time;
    enum finding_kind kind;
    struct who who;
    struct identity identity;
    bool has_cause;
    struct occurrence cause;
    struct process_state state; /* at the cause */
    struct churn_rate churn;
    struct stacks stacks;          /* the cause's thread first */
    struct error stack_flaw;       /* why they are incomplete, or empty */
    const struct history *history; /* borrowed */
    struct debugger_report debugger;
    uint64_t paused;
    bool has_ended;
    int wait_status;
    uint64_t losses[LOSS_KINDS]; /* on the node, while this process was watched */
};

struct incident *incident_new(const struct finding *finding, const struct target *target,
                              const struct history *history);
void incident_free(struct incident *incident);
const char *incident_kind_name(enum finding_kind kind);
