#include <stdio.h>
#include <string.h>

#include "agent/agent.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "report/memory_text.h"
#include "timeline/memscope_writer.h"

struct request {
    const char *output, *pid, *duration, *probes;
    bool wants_json;
    struct settings settings;
};

#define FIELD(member) .offset = offsetof(struct request, member)

static const struct flag flags[] = {
    {"output", "FILE.db", "where to write", flag_set_text, FIELD(output), .letter = 'o'},
    {"pid", "PID", "record this running process", flag_set_text, FIELD(pid)},
    {"duration", "DURATION", "with --pid, record for this long", flag_set_text, FIELD(duration)},
    {"probes", "forced", "record even where a return probe can kill the job", flag_set_text, FIELD(probes)},
    {0},
};

static int open_target(const char *text, struct target *target, struct error *error)
{
    char *end;
    unsigned long pid = strtoul(text, &end, 10);

    if (*end || !pid || pid > INT32_MAX)
        return error_set(error, EINVAL, "--pid: \"%s\" is not a process id", text);
    if (target_open_pid(target, pid) || !target_is_alive(target))
        return error_set(error, ESRCH, "--pid: there is no process %lu that this user may read", pid);
    return 0;
}

static int prepare(const struct request *request, struct settings *settings, struct target *target,
                   struct recording *recording, struct error *error)
{
    int result;

    if (!request->output)
        return error_set(error, EINVAL, "record needs -o FILE.db");
    if (!request->pid == !settings->command)
        return error_set(error, EINVAL, "give either --pid PID or a command after --");
    if (request->duration && !request->pid)
        return error_set(error, EINVAL, "--duration goes with --pid; a command is recorded to its end");
    if (request->duration && text_to_duration(request->duration, &recording->duration))
        return error_set(error, EINVAL, "--duration: \"%s\" is not a duration such as 500ms, 30s or 5m",
                         request->duration);
    if (request->probes && strcmp(request->probes, "forced") != 0)
        return error_set(error, EINVAL,
                         "--probes: a recording needs them all, so only \"forced\" can be given");
    if (request->pid && (result = open_target(request->pid, target, error)))
        return result;
    recording->target = request->pid ? target : NULL;
    /* The config file's values of these settings are meant for the node's agent. */
    free(settings->cgroup);
    settings->cgroup = NULL;
    settings->escalation = (struct escalation_options){0};
    settings->keeps_stderr = false;
    settings->budget = 0;
    settings->launches = LAUNCHES_OFF;
    settings->profile_span = 0;
    settings->depth = PROBES_FULL;
    settings->forces_returns |= request->probes != NULL;
    return recorder_new(request->output, &settings->step_rules, &recording->recorder, error);
}

static int record(const struct request *request, const struct settings *settings, struct recording *recording)
{
    AUTO_JSON cJSON *summary = cJSON_CreateObject();
    struct error error;

    memscope_warn_of_name(request->output);

    int status = agent_record(settings, recording);
    if (!recording->has_begun)
        return status ?: EXIT_FAILURE;
    if (recorder_finish(recording->recorder, summary, &error)) {
        log_line("%s", error.text);
        return status ?: EXIT_FAILURE;
    }
    if (request->wants_json)
        json_print_line(summary);
    else
        memory_text_recording(settings->command ? stderr : stdout, summary);
    return status;
}

static int run(void *context, char **operands, struct error *error)
{
    struct request *request = context;
    struct settings *settings = &request->settings;
    struct recording recording = {0};
    struct target target;

    target_init(&target, &(struct process_ids){0});

    int result = settings_load(settings, error) ?: prepare(request, settings, &target, &recording, error);
    AUTO_FD int pidfd = !result && recording.target ? target_open_pidfd(&target) : -1;

    if (!result && recording.target && pidfd < 0)
        result =
            error_set(error, -pidfd, "--pid: cannot follow process %u: %s", target.ids.pid, strerror(-pidfd));
    recording.target_pidfd = pidfd;
    result = result ?: record(request, settings, &recording);
    recorder_free(recording.recorder);
    target_close(&target);
    return result;
}

int command_record(char **argv)
{
    static const char *const settings[] = {"skip-steps", "leak-steps", "max-allocations", "library",
                                           "attach",     "config",     "state-dir",       NULL};
    struct request request = {0};
    struct arguments arguments = {
        .usage = "Usage: faultline record -o FILE.db [FLAGS] -- COMMAND...\n"
                 "       faultline record -o FILE.db [FLAGS] --pid PID [--duration DURATION]\n\n"
                 "Writes every device allocation, PyTorch tensor and optimizer step, with stacks, as a\n"
                 "MemScope database for `faultline analyze` or MindStudio Insight. Each event costs\n"
                 "the job a few microseconds. Without --duration it records until the process ends, or\n"
                 "until Ctrl-C.",
        .needs = NEEDS_ONLY_ROOT,
        .examples = "  sudo faultline record -o memscope_dump_1.db -- python train.py\n"
                    "  sudo faultline record -o memscope_dump_2.db --pid 88121 --duration 30s",
        .groups = {{.flags = flags, .values = &request},
                   arguments_json_group(&request.wants_json),
                   settings_flag_group(&request.settings, settings)},
        .command = &request.settings.command,
        .context = &request,
    };
    int status = arguments_run(&arguments, argv, run);

    settings_free(&request.settings);
    return status;
}
