#include "agent/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config_file.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "export/http_server.h"
#include "store/store.h"

#define DEFAULT_CONFIG "/etc/faultline.conf"
#define DEFAULT_DEVICE_PAUSE (2 * MINUTE)
#define MAX_ALLOCATIONS (1 << 24)
#define MAX_NODE_NAME 253
#define NODE_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define MIN_DURATION (100 * MILLISECOND)

struct given_flag {
    const struct flag *flag;
    const char *value;
};

static int set_text(void *field, const char *value, struct error *error)
{
    char **text = field;

    free(*text);
    *text = strdup(value);
    return *text ? 0 : error_set(error, ENOMEM, "out of memory");
}

static int set_duration(void *field, const char *value, struct error *error)
{
    uint64_t *duration = field;

    if (text_to_duration(value, duration))
        return error_set(error, EINVAL, "\"%s\" is not a duration such as 500ms, 30s or 5m", value);
    return *duration < MIN_DURATION ? error_set(error, EINVAL, "%s is below the least, 100ms", value) : 0;
}

static int set_duration_or_off(void *field, const char *value, struct error *error)
{
    *(uint64_t *)field = 0;
    return strcasecmp(value, "off") == 0 ? 0 : set_duration(field, value, error);
}

static int set_size(void *field, const char *value, struct error *error)
{
    return text_to_bytes(value, field)
               ? error_set(error, EINVAL, "\"%s\" is not a size such as 64M or 1G", value)
               : 0;
}

static int set_levels(void *field, const char *value, struct error *error)
{
    return levels_read(value, field, error);
}

/* Returns the index of the word among the choices, which are separated by "|". */
static int choose_word(const char *word, const char *choices, struct error *error)
{
    const char *choice = choices;

    for (int index = 0; *choice; index++) {
        size_t length = strcspn(choice, "|");

        if (strlen(word) == length && strncasecmp(word, choice, length) == 0)
            return index;
        choice += length + (choice[length] != '\0');
    }
    return error_set(error, EINVAL, "\"%s\" is not one of %s", word, choices);
}

/* The choices are pairs of a word for false and a word for true. */
static int choose_bool(bool *field, const char *value, const char *choices, struct error *error)
{
    int choice = choose_word(value, choices, error);

    *field = choice % 2 == 1;
    return choice < 0 ? choice : 0;
}

static int set_switch(void *field, const char *value, struct error *error)
{
    return choose_bool(field, value, "off|on|no|yes|false|true|0|1", error);
}

static int set_programs(void *field, const char *value, struct error *error)
{
    return choose_bool(field, value, "auto|basic", error);
}

static int set_tables(void *field, const char *value, struct error *error)
{
    return choose_bool(field, value, "auto|preallocated", error);
}

static int set_webhook_format(void *field, const char *value, struct error *error)
{
    return choose_bool(field, value, "json|alertmanager", error);
}

static int set_max_pause(void *field, const char *value, struct error *error)
{
    struct escalation_options *escalation = field;
    int result = set_duration(&escalation->max_pause, value, error);

    escalation->device_pause = escalation->max_pause;
    return result;
}

static int set_count(uint64_t *count, const char *value, uint64_t least, uint64_t most, struct error *error)
{
    char *end;

    *count = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || *count < least || *count > most)
        return error_set(error, EINVAL, "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, value,
                         least, most);
    return 0;
}

static int set_max_allocations(void *field, const char *value, struct error *error)
{
    return set_count(field, value, 1, MAX_ALLOCATIONS, error);
}

static int set_skip_steps(void *field, const char *value, struct error *error)
{
    return set_count(field, value, 0, UINT32_MAX, error);
}

static int set_leak_steps(void *field, const char *value, struct error *error)
{
    return set_count(field, value, 1, UINT32_MAX, error);
}

static int set_budget(void *field, const char *value, struct error *error)
{
    double *budget = field;
    char *end;
    double percent = strtod(value, &end);

    *budget = 0;
    if (strcasecmp(value, "off") == 0)
        return 0;
    end += strspn(end, " ");
    if ((*end && strcmp(end, "%") != 0) || !(percent >= 0.001 && percent <= 100))
        return error_set(error, EINVAL,
                         "\"%s\" is not a percentage from 0.001%% to 100%%, such as 0.5%%, nor off", value);
    *budget = percent < 100 ? percent / 100 : 0;
    return 0;
}

static int set_launches(void *field, const char *value, struct error *error)
{
    static const enum launch_policy policies[] = {LAUNCHES_OFF, LAUNCHES_REPEAT, LAUNCHES_AUTO,
                                                  LAUNCHES_ALWAYS};
    int choice = choose_word(value, "off|repeat|auto|always", error);

    if (choice < 0)
        return choice;
    *(enum launch_policy *)field = policies[choice];
    return 0;
}

static int set_attach(void *field, const char *value, struct error *error)
{
    static const enum attach_method methods[] = {ATTACH_AUTO, ATTACH_MULTI, ATTACH_PERF};
    int choice = choose_word(value, "auto|multi|perf", error);

    if (choice < 0)
        return choice;
    *(enum attach_method *)field = methods[choice];
    return 0;
}

static int set_probes(void *whole, const char *value, struct error *error)
{
    static const enum probe_depth depths[] = {PROBES_AUTO, PROBES_FULL, PROBES_ENTRY, PROBES_NONE,
                                              PROBES_FULL};
    struct settings *settings = whole;
    int choice = choose_word(value, "auto|full|entry|none|forced", error);

    if (choice < 0)
        return choice;
    settings->depth = depths[choice];
    settings->forces_returns = strcasecmp(value, "forced") == 0;
    return 0;
}

static int add_library(void *whole, const char *value, struct error *error)
{
    struct settings *settings = whole;

    if (settings->library_count == MAX_NAMED_LIBRARIES)
        return error_set(error, EINVAL, "at most %d can be given", MAX_NAMED_LIBRARIES);
    return set_text(&settings->libraries[settings->library_count++], value, error);
}

static int set_listen(void *field, const char *value, struct error *error)
{
    struct sockaddr_storage address;

    return http_server_read_address(value, &address, error) ?: set_text(field, value, error);
}

/* A webhook's URL is often its secret, so no message repeats a URL. */
static int set_url(void *field, const char *value, struct error *error)
{
    const char *host =
        text_starts(value, "http://") || text_starts(value, "https://") ? strchr(value, '/') + 2 : "";

    if (!*host || *host == '/' || strpbrk(value, " \t"))
        return error_set(error, EINVAL, "give a URL that starts with http:// or https:// and has no spaces");
    return set_text(field, value, error);
}

static int set_node(void *field, const char *value, struct error *error)
{
    if (strlen(value) > MAX_NODE_NAME || value[strspn(value, NODE_NAME_CHARACTERS)])
        return error_set(error, EINVAL, "\"%s\" is not a name of letters, digits, dots and hyphens", value);
    return set_text(field, value, error);
}

static int set_node_condition(void *field, const char *value, struct error *error)
{
    struct fleet_settings *fleet = field;

    fleet->trusts_job_errors = strcasecmp(value, "any") == 0;
    if (set_switch(&fleet->sets_condition, fleet->trusts_job_errors ? "on" : value, error))
        return error_set(error, EINVAL, "\"%s\" is not one of on|any|off", value);
    return 0;
}

#define FIELD(member) .offset = offsetof(struct settings, member)
#define WHOLE_STRUCT .offset = 0

static const struct flag flags[] = {
    {"cgroup", "PATH", "watch this cgroup and those below it, not the node", set_text, FIELD(cgroup)},
    {"escalate", "STEPS", "off, or any of fatal,hang,repeat,device", set_levels, FIELD(escalation.levels),
     .default_value = "fatal"},
    {"debugger", "PATH", "use this one, not the first cuda-gdb or gdb found", set_text, FIELD(debugger)},
    {"image-debugger", NULL, "allow the debugger in the job's image", set_switch,
     FIELD(escalation.debugger.allow_image), .may_have_value = true},
    {"max-pause", "DURATION", "the longest that a faulted process is held", set_max_pause, FIELD(escalation),
     .default_value = "10s"},
    {"repeat-for", "DURATION", "how long after a fault --escalate repeat follows a workload", set_duration,
     FIELD(escalation.repeat_span), .default_value = "1h"},
    {"hang-after", "DURATION", "a job that waits this long without progress has hung", set_duration,
     FIELD(hang_after), .default_value = "120s"},
    {"window", "DURATION", "the span over which churn and growth are judged", set_duration, FIELD(window),
     .default_value = "60s"},
    {"budget", "PERCENT", "the most of its time that probes may cost a process, or off", set_budget,
     FIELD(budget), .default_value = "0.5%"},
    {"launches", "off|repeat|auto|always", "record kernel launches", set_launches, FIELD(launches),
     .default_value = "off"},
    {"max-allocations", "COUNT", "how many live allocations the ledger holds for one process",
     set_max_allocations, FIELD(max_allocations), .default_value = "65536"},
    {"skip-steps", "COUNT", "tensors of this many first steps are warm-up", set_skip_steps,
     FIELD(step_rules.skip_steps), .default_value = "1"},
    {"leak-steps", "COUNT", "a tensor that is live this many steps after its own is a leak", set_leak_steps,
     FIELD(step_rules.leak_steps), .default_value = "1"},
    {"library", "PATH", "probe this driver file from the start; may be repeated", add_library, WHOLE_STRUCT},
    {"profile-on-anomaly", "DURATION", "collect a job's marks for this long after an incident",
     set_duration_or_off, FIELD(profile_span), .default_value = "off"},
    {"kmsg", "PATH", "a file or FIFO of kernel log lines, in place of /dev/kmsg", set_text, FIELD(kmsg)},
    {"stderr-tail", "on|off", "keep the last 4 KiB of a failed process's stderr", set_switch,
     FIELD(keeps_stderr), .default_value = "on"},
    {"probes", "auto|full|forced|entry|none", "full probes every wait, and forced does so even if unsafe",
     set_probes, WHOLE_STRUCT, .default_value = "auto"},
    {"attach", "auto|multi|perf", "how probes are attached; multi is uprobe_multi", set_attach, FIELD(method),
     .default_value = "auto"},
    {"programs", "auto|basic", "basic loads the BPF programs for Linux 5.10", set_programs,
     FIELD(has_basic_programs), .default_value = "auto"},
    {"tables", "auto|preallocated", "preallocate BPF tables, as before Linux 6.1", set_tables,
     FIELD(preallocates), .default_value = "auto"},
    {"sigbus-files", "on|off", "name the file behind a SIGBUS (from Linux 5.17)", set_switch,
     FIELD(names_sigbus_files), .default_value = "on"},
    {"listen", "HOST:PORT", "serve /metrics, /healthz and /readyz there", set_listen, FIELD(fleet.listen)},
    {"webhook", "URL", "POST each incident's summary there, until it is taken", set_url,
     FIELD(fleet.webhook)},
    {"webhook-format", "json|alertmanager", "alertmanager is for its /api/v2/alerts", set_webhook_format,
     FIELD(fleet.is_alertmanager), .default_value = "json"},
    {"webhook-token", "FILE", "send what this file holds as a bearer token", set_text,
     FIELD(fleet.webhook_token)},
    {"node", "NAME", "what this node is called, if not by its host name", set_node, FIELD(fleet.node)},
    {"kubernetes", NULL, "follow this node's pods, and put Events on them", set_switch,
     FIELD(fleet.has_kubernetes), .may_have_value = true},
    {"kube-api", "URL", "the API server, if not the one that a pod is given", set_url, FIELD(fleet.kube_api)},
    {"kube-credentials", "DIR", "holds token and ca.crt, if not the pod's own", set_text,
     FIELD(fleet.kube_credentials)},
    {"node-condition", "on|any|off", "mark the node for the kernel's hardware faults, or for any",
     set_node_condition, FIELD(fleet), .default_value = "on"},
    {"pod-escalate", "STEPS", "what a pod's annotation may ask for beyond --escalate", set_levels,
     FIELD(escalation.pod_levels)},
    {"host-root", "DIR", "where the host's drivers and container runtimes are found", set_text,
     FIELD(fleet.host_root), .default_value = "/"},
    {"state-dir", "DIR", "where incidents are kept", set_text, FIELD(state_dir),
     .default_value = DEFAULT_STATE_DIR},
    {"quota", "SIZE", "the most that stored incidents may take", set_size, FIELD(quota),
     .default_value = "256M"},
    {"config", "FILE", "read flags from this file (" DEFAULT_CONFIG ", if it exists)", flag_set_text,
     FIELD(config)},
    {0},
};

_Static_assert(COUNT(flags) <= MAX_GROUP_FLAGS, "raise MAX_GROUP_FLAGS");

static bool is_config_flag(const struct flag *flag)
{
    return flag->offset == offsetof(struct settings, config);
}

/* An error names the setting with the dashes before it. */
static int apply(struct settings *settings, const struct flag *flag, const char *value, const char *dashes,
                 struct error *error)
{
    if (flag->value_name && (!value || !*value))
        return error_set(error, EINVAL, "%s%s needs a value: %s", dashes, flag->name, flag->value_name);
    value = value ?: "true";

    int result = flag->set((char *)settings + flag->offset, value, error);
    uint64_t *digest = &settings->digests[flag - flags];

    /* Every value of --library counts, and only the last value of any other setting. */
    *digest = text_hash(flag->set == add_library ? *digest + 1 : HASH_START, value);
    return result ? error_set(error, -result, "%s%s: %s", dashes, flag->name, error->text) : 0;
}

static int apply_from_file(void *settings, const char *name, const char *value, struct error *error)
{
    struct suggestion suggestion = {.word = name};

    for (const struct flag *flag = flags; flag->name; flag++) {
        if (is_config_flag(flag))
            continue;
        if (strcmp(flag->name, name) == 0)
            return apply(settings, flag, value, "", error);
        suggestion_consider(&suggestion, flag->name);
    }
    if (suggestion.best)
        return error_set(error, EINVAL, "unknown setting \"%s\"; did you mean %s?", name, suggestion.best);
    return error_set(error, EINVAL, "unknown setting \"%s\"", name);
}

/* Flags override the config file, and one of them may name it, so they are applied after it is read. */
static int keep_for_later(void *values, const struct flag *flag, const char *value, struct error *error)
{
    struct settings *settings = values;
    struct given_flag *given = array_append(&settings->given_flags, sizeof(*given), SIZE_MAX);

    if (!given)
        return error_set(error, ENOMEM, "out of memory");
    *given = (struct given_flag){flag, value};
    if (is_config_flag(flag))
        settings->config = value;
    return 0;
}

struct flag_group settings_flag_group(struct settings *settings, const char *const *only)
{
    return (struct flag_group){.flags = flags, .values = settings, .only = only, .take = keep_for_later};
}

int settings_load(struct settings *settings, struct error *error)
{
    const struct given_flag *given = settings->given_flags.items;
    const char *config = settings->config ?: access(DEFAULT_CONFIG, F_OK) ? NULL : DEFAULT_CONFIG;
    int result = 0;

    for (const struct flag *flag = flags; flag->name && !result; flag++)
        if (flag->default_value)
            result = apply(settings, flag, flag->default_value, "", error);
    /* cuda-gdb needs longer with a device than the default --max-pause, but obeys one that is given. */
    settings->escalation.device_pause = DEFAULT_DEVICE_PAUSE;
    if (!result && config)
        result = config_file_read(config, apply_from_file, settings, error);
    if (settings->command) { /* The file's scope and outputs are meant for the node's agent. */
        free(settings->cgroup);
        free(settings->fleet.listen);
        free(settings->fleet.webhook);
        settings->cgroup = settings->fleet.listen = settings->fleet.webhook = NULL;
        settings->fleet.has_kubernetes = false;
    }
    for (size_t i = 0; i < settings->given_flags.count && !result; i++)
        result = apply(settings, given[i].flag, given[i].value, "--", error);
    if (result)
        return result;
    if (settings->cgroup && settings->command)
        return error_set(error, EINVAL, "give --cgroup or a command, not both");
    settings->escalation.debugger.named = settings->debugger;
    settings->escalation.enabled =
        (settings->escalation.levels | settings->escalation.pod_levels) & LEVEL_FATAL;
    return 0;
}

int settings_read(struct settings *settings, char **argv, struct error *error)
{
    struct arguments arguments = {.groups = {settings_flag_group(settings, NULL)},
                                  .command = &settings->command};

    *settings = (struct settings){.argv = argv};

    int result = arguments_parse(&arguments, argv, error);

    free(arguments.operands);
    return result ?: settings_load(settings, error);
}

void settings_visit_changes(const struct settings *a, const struct settings *b,
                            void (*visit)(const char *name))
{
    for (size_t i = 0; flags[i].name; i++)
        if (a->digests[i] != b->digests[i])
            visit(flags[i].name);
}

int settings_check_debugger(const struct settings *settings, struct error *error)
{
    char path[PATH_MAX];

    if (settings->debugger && !gdb_find_by_name(settings->debugger, path))
        return error_set(error, EINVAL, "--debugger: %s is not an executable file", settings->debugger);
    return 0;
}

void settings_free(struct settings *settings)
{
    free(settings->state_dir);
    free(settings->cgroup);
    free(settings->debugger);
    free(settings->kmsg);
    free(settings->fleet.listen);
    free(settings->fleet.webhook);
    free(settings->fleet.webhook_token);
    free(settings->fleet.node);
    free(settings->fleet.kube_api);
    free(settings->fleet.kube_credentials);
    free(settings->fleet.host_root);
    for (size_t i = 0; i < settings->library_count; i++)
        free(settings->libraries[i]);
    free(settings->given_flags.items);
    *settings = (struct settings){0};
}
