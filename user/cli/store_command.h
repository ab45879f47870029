/* What the commands that read the store or ask the agent share: their flags, and opening the store. */
#pragma once

#include "agent/settings.h"
#include "base/json.h"
#include "cli/list_filter.h"
#include "store/store.h"

#define NEEDS_STORE "root, to read the store. The agent need not be running."
#define NEEDS_AGENT "root, and a running agent."

/* For a row of a command's flags. */
#define STORE_COMMAND_FIELD(member) .offset = offsetof(struct store_command, member)

struct store_command {
    const char *usage, *needs, *examples;
    const struct flag *flags; /* besides --json, --state-dir and --config; NULL if there are none */
    bool takes_debugger;
    size_t max_keys; /* the most operands */
    /* Returns the exit status, or a negative errno with the error set. */
    int (*run)(struct store_command *command, struct error *error);

    /* Filled from the command line. */
    bool wants_json, wants_threads, wants_all;
    bool only_prints, drains;
    uint64_t timeout; /* zero if none was given */
    const char *key;  /* the first operand, or NULL */
    char **keys;      /* all operands, up to a NULL */
    const char *output;
    struct list_filter filter;
    struct settings settings;
    struct store *store;
};

/* Returns the exit status. */
int store_command_run(struct store_command *command, char **argv);
/* Returns NULL with the error set. store_command_run() closes the store. */
struct store *store_command_open(struct store_command *command, struct error *error);
/* Finds the stored incident that the key names, or else the record of an exit. Returns 0, a negative errno,
 * or 1 if nothing has failed. */
int store_command_find(struct store_command *command, cJSON **incident, struct error *error);
