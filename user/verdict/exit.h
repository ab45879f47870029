/* Verdicts on a process that exited, or that a signal from another process ended. */
#pragma once

#include "verdict/rule.h"

extern const struct rule exit_rules[], kill_rules[];

verdict_writer verdict_on_exit, verdict_on_kill;

/* For the rules of other tables that rest on a process's last words. */
bool exit_gave_up_on_peer(const struct facts *facts);
void exit_name_peer(const struct facts *facts, struct verdict *verdict);
void exit_name_exception(const struct facts *facts, struct verdict *verdict);
bool exit_was_told_of_mismatch(const struct facts *facts);

#define ADVICE_PROGRAM_ERROR "Fix the program or its input; read this process's log, not its peers'."
#define ADVICE_MISMATCH                                                                                      \
    "Find where the ranks take different paths, or differ in their data or settings. Then restart the job."

#define RULE_TOLD_OF_MISMATCH                                                                                \
    {                                                                                                        \
        "told_of_mismatch", exit_was_told_of_mismatch, BLAME_SOFTWARE, NODE_UNSAID,                          \
            "its library for collectives said that the ranks disagree on a size or a setting",               \
            ADVICE_MISMATCH, NULL                                                                            \
    }
#define RULE_GAVE_UP_ON_PEER                                                                                 \
    {                                                                                                        \
        "gave_up_on_peer", exit_gave_up_on_peer, BLAME_UNKNOWN, NODE_UNSAID,                                 \
            "it gave up on another process, so it is a victim and not the cause",                            \
            "Look for a rank that failed or stalled earlier, on any node, and then at the network.",         \
            exit_name_peer                                                                                   \
    }
