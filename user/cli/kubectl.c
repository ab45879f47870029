#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/arguments.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "kube/events.h"
#include "report/merge.h"
#include "report/merge_text.h"
#include "store/summary.h"

#define MAX_WORDS 64
#define MAX_EVENTS_BYTES (512 << 20)

struct request {
    const char *key;
    bool wants_json, wants_threads;
    size_t count;
    char *words[MAX_WORDS + 1]; /* the command line of kubectl */
};

/* The rows without a setter are kubectl's flags that take a value. They are listed so that the value goes to
 * kubectl too, and is not taken for the JOB. */
static const struct flag flags[] = {
    {"threads", NULL, "list every node", flag_set_true, .offset = offsetof(struct request, wants_threads)},
    {"namespace", .value_name = "NAME", .letter = 'n'},
    {"server", .value_name = "URL", .letter = 's'},
    {"context", .value_name = "NAME"},
    {"kubeconfig", .value_name = "FILE"},
    {"cluster", .value_name = "NAME"},
    {"user", .value_name = "NAME"},
    {"as", .value_name = "USER"},
    {"as-group", .value_name = "GROUP"},
    {"token", .value_name = "TOKEN"},
    {"request-timeout", .value_name = "DURATION"},
    {0},
};

static int pass_to_kubectl(void *context, char *word, struct error *error)
{
    struct request *request = context;

    if (request->count == MAX_WORDS)
        return error_set(error, E2BIG, "too many flags");
    request->words[request->count++] = word;
    return 0;
}

/* Runs kubectl, because it knows every way to log in. It prints its own errors. */
static int list_events(const struct request *request, struct buffer *output, struct error *error)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    int status;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC))
        return error_errno(error, "cannot run kubectl");

    AUTO_FD int reader = ends[0];
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int result = -posix_spawnp(&pid, "kubectl", &actions, NULL, request->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (result)
        return error_set(error, -result, "cannot run kubectl: %s", strerror(-result));
    result = file_read_fd(reader, MAX_EVENTS_BYTES, 0, output);
    close_fd(&reader);
    if (waitpid(pid, &status, 0) == pid && !status && !result)
        return 0;
    return error_set(error, EIO, "kubectl could not list the Events%s",
                     result == -EFBIG ? ": there are too many" : "");
}

static bool is_named(const cJSON *summary, const char *key)
{
    const cJSON *process = json_member(summary, "process");
    const char *workload = json_text(process, "workload");
    const char *names[] = {workload, text_basename(workload), json_text(process, "job"),
                           json_text(process, "pod"), json_text(summary, "id")};

    if (strncasecmp(key, "pod/", strlen("pod/")) == 0)
        return strcmp(text_basename(key), json_text(process, "pod")) == 0;
    for (size_t i = 0; i < COUNT(names); i++)
        if (*names[i] && strcasecmp(key, names[i]) == 0)
            return true;
    return false;
}

static bool is_same_job(const cJSON *a, const cJSON *b)
{
    return strcmp(summary_job(a), summary_job(b)) == 0 &&
           strcmp(json_text(json_member(a, "process"), "namespace"),
                  json_text(json_member(b, "process"), "namespace")) == 0;
}

/* Finds the latest summary that matches the key, and returns all summaries of its job, or NULL. */
static cJSON *select_job(const cJSON *summaries, const char *key)
{
    const cJSON *latest = NULL;
    cJSON *summary;

    cJSON_ArrayForEach (summary, summaries)
        if ((!key || is_named(summary, key)) && json_time(summary, "time") > json_time(latest, "time"))
            latest = summary;

    cJSON *job = latest ? cJSON_CreateArray() : NULL;
    cJSON_ArrayForEach (summary, summaries)
        if (job && is_same_job(summary, latest))
            cJSON_AddItemReferenceToArray(job, summary);
    return job;
}

static int explain(const struct request *request, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    int result = list_events(request, &output, error);

    if (result)
        return result;

    AUTO_JSON cJSON *list = cJSON_Parse(output.data);
    if (!cJSON_IsArray(json_member(list, "items")))
        return error_set(error, EINVAL, "what kubectl printed is not a list of Events");

    AUTO_JSON cJSON *summaries = events_read_summaries(list);
    AUTO_JSON cJSON *job = select_job(summaries, request->key);
    if (!job) {
        log_line("no Event in this namespace tells of an incident%s%s; Events last an hour, and `faultline "
                 "why` on the node has the rest",
                 request->key ? " of " : "", request->key ? request->key : "");
        return request->key ? EXIT_USAGE : EXIT_FAILURE;
    }

    AUTO_JSON cJSON *merged = merge_summaries(job);
    if (!merged)
        return error_set(error, ENOMEM, "out of memory");
    if (request->wants_json)
        json_print_line(merged);
    else
        merge_text(stdout, merged, request->wants_threads);
    return EXIT_SUCCESS;
}

static int run(void *context, char **operands, struct error *error)
{
    struct request *request = context;

    if (!operands[0])
        return error_set(error, EINVAL, "a command is needed: kubectl faultline why [JOB]");

    const char *unexpected = strcmp(operands[0], "why") != 0 ? operands[0] : operands[1] ? operands[2] : NULL;

    if (unexpected)
        return error_set(error, EINVAL, "unexpected argument \"%s\"; see kubectl faultline --help",
                         unexpected);
    request->key = operands[1];
    return explain(request, error);
}

int command_kubectl(char **argv)
{
    struct request request = {
        .words = {"kubectl", "get", "events", "--output=json", "--selector", EVENTS_LABEL}};
    struct arguments arguments = {
        .usage = "Usage: kubectl faultline why [JOB] [--threads] [--json] [FLAGS OF KUBECTL]\n\n"
                 "Merges the summaries that the agents put on a job's pods as Events, and names the first\n"
                 "failure across nodes. JOB is a workload (llama, or job/llama), a pod or an incident's\n"
                 "id; with none, the job that failed last. -n,\n"
                 "--context, --kubeconfig and any --FLAG=VALUE go to kubectl.",
        .needs = "no root, only the right to list Events.",
        .examples = "  kubectl faultline why llama-ft -n ml\n"
                    "  kubectl faultline why --json",
        .groups = {{.flags = flags, .values = &request}, arguments_json_group(&request.wants_json)},
        .max_operands = SIZE_MAX,
        .take_unknown = pass_to_kubectl,
        .context = &request,
    };

    while (request.words[request.count])
        request.count++;
    return arguments_run(&arguments, argv, run);
}
