#include "cli/slurm_script.h"

#include <stdio.h>
#include <string.h>

#include "agent/control_socket.h"
#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#define DEFAULT_TIMEOUT (30 * SECOND)

struct task {
    struct store_command *command;
    slurm_script_work *work;
    uint64_t deadline;
};

int slurm_script_set_timeout(void *field, const char *value, struct error *error)
{
    if (text_to_duration(value, field))
        return error_set(error, EINVAL, "--timeout: \"%s\" is not a duration such as 30s or 2m", value);
    return 0;
}

uint64_t slurm_script_deadline(const struct store_command *command)
{
    return clock_now() + (command->timeout ?: DEFAULT_TIMEOUT);
}

static int ask_agent(void *state_dir)
{
    AUTO_JSON cJSON *nothing = NULL;
    struct error ignored;

    return control_socket_ask(state_dir, "sync", &nothing, &ignored) ? EXIT_FAILURE : EXIT_SUCCESS;
}

void slurm_script_await_agent(struct store_command *command, uint64_t deadline)
{
    AUTO_BUFFER struct buffer output = {0};

    child_run(ask_agent, command->settings.state_dir, clock_now() / 2 + deadline / 2, &output);
}

static int do_work(void *context)
{
    const struct task *task = context;
    struct error error;
    int result = task->work(task->command, task->deadline, &error);

    if (result)
        log_line("%s", error.text);
    return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

int slurm_script_run(struct store_command *command, slurm_script_work *work)
{
    AUTO_BUFFER struct buffer output = {0};
    struct task task = {command, work, slurm_script_deadline(command)};
    /* The extra second lets the work say which of its steps ran out of time. */
    int status = child_run(do_work, &task, task.deadline + SECOND, &output);

    fputs(output.data ?: "", stderr);
    if (status < 0)
        log_line("gave up on %s: %s", command->settings.state_dir, strerror(-status));
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
