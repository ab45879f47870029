/* The agent's settings. One table serves the flags, the config file and --help. */
#pragma once

#include "base/arguments.h"
#include "base/array.h"
#include "detect/step_leaks.h"
#include "escalate/policy.h"
#include "node/settings.h"
#include "probe/library.h"

#define MAX_NAMED_LIBRARIES 32

/* Texts that were not given are NULL. */
struct fleet_settings {
    char *listen;
    char *webhook, *webhook_token;
    bool is_alertmanager;
    char *node;
    bool has_kubernetes, sets_condition;
    bool trusts_job_errors; /* a hardware error that only a job reported also sets the condition */
    char *kube_api, *kube_credentials;
    char *host_root;
};

struct settings {
    char *state_dir;
    uint64_t quota;
    char *cgroup;
    char *debugger;
    char *libraries[MAX_NAMED_LIBRARIES];
    size_t library_count;
    char *kmsg; /* NULL for the default */
    bool keeps_stderr;
    uint64_t hang_after;
    uint64_t profile_span; /* how long marks are traced after an incident; zero for not at all */
    uint64_t window;
    double budget; /* the share of a process's time that probes may cost; zero for no limit */
    enum launch_policy launches;
    uint64_t max_allocations;
    struct steps_options step_rules;
    enum probe_depth depth;
    bool forces_returns; /* use return probes even if they kill the self-test */
    enum attach_method method;
    bool has_basic_programs;
    bool preallocates;
    bool names_sigbus_files;
    struct escalation_options escalation;
    struct fleet_settings fleet;
    uint64_t digests[MAX_GROUP_FLAGS]; /* a hash of each setting's value */
    struct array given_flags;          /* the command line's flags, until settings_load() applies them */
    const char *config;                /* the value of --config, or NULL */
    char **argv;                       /* of `run`, which a reload parses again */
    char **command;                    /* points into argv; NULL if there is none */
};

/* The settings as flags of a command. `only` is as in struct flag_group. The settings start as zeros. */
struct flag_group settings_flag_group(struct settings *settings, const char *const *only);
/* After parsing, applies the defaults, then the config file, then the flags. */
int settings_load(struct settings *settings, struct error *error);
/* Parses the arguments of `run` and loads the settings. */
int settings_read(struct settings *settings, char **argv, struct error *error);
/* Loading does not check the debugger, so that incidents can be read on a node where it is gone. */
int settings_check_debugger(const struct settings *settings, struct error *error);
/* Gives the name of each setting whose value differs between the two. */
void settings_visit_changes(const struct settings *a, const struct settings *b,
                            void (*visit)(const char *name));
/* Call it also after a failure. */
void settings_free(struct settings *settings);
