#include <sys/ioctl.h>

#include "agent/control_socket.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/store_command.h"
#include "report/memory_text.h"

#define SAMPLE_TIME (SECOND / 5)
#define FIRST_INTERVAL (SECOND / 2 - SAMPLE_TIME)
#define INTERVAL (SECOND - SAMPLE_TIME)

static double count_calls(const cJSON *process)
{
    const cJSON *count;
    double sum = 0;

    cJSON_ArrayForEach (count, json_member(process, "calls"))
        sum += count->valuedouble;
    return sum;
}

static const cJSON *find_pid(const cJSON *processes, double pid)
{
    const cJSON *process;

    cJSON_ArrayForEach (process, processes)
        if (json_number(process, "pid") == pid)
            return process;
    return NULL;
}

/* A process that is new, or has called exec since the earlier sample, has no rate yet. */
static void add_rates(cJSON *processes, const cJSON *earlier)
{
    cJSON *process;

    cJSON_ArrayForEach (process, processes) {
        const cJSON *before = find_pid(earlier, json_number(process, "pid"));
        double seconds = (json_number(process, "sampled_ms") - json_number(before, "sampled_ms")) / 1000;
        double calls = count_calls(process) - count_calls(before);
        double errors = json_number(process, "errors") - json_number(before, "errors");

        if (!before || seconds <= 0 || calls < 0 || errors < 0)
            continue;
        cJSON_AddNumberToObject(process, "calls_per_second", calls / seconds);
        cJSON_AddNumberToObject(process, "errors_per_second", errors / seconds);
        cJSON_AddNumberToObject(process, "overhead",
                                (json_number(process, "paid_ms") - json_number(before, "paid_ms")) / 1000 /
                                    seconds);
    }
}

static void draw(const cJSON *processes)
{
    struct winsize window = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    fputs("\033[H\033[J", stdout);
    memory_text_top(stdout, processes, window.ws_row > 3 ? window.ws_row - 3 : INT32_MAX);
    fflush(stdout);
}

/* Waits that have no probe are counted only on request. An agent of the first release knows no such request.
 */
static int ask(const char *directory, cJSON **processes, struct error *error)
{
    AUTO_JSON cJSON *nothing = NULL;

    control_socket_ask(directory, "sample", &nothing, error);
    clock_sleep(SAMPLE_TIME);
    return control_socket_ask(directory, "top", processes, error);
}

static int show(struct store_command *command, struct error *error)
{
    const char *directory = command->settings.state_dir;
    AUTO_JSON cJSON *processes = NULL;
    int result = ask(directory, &processes, error);

    for (uint64_t interval = FIRST_INTERVAL; !result; interval = INTERVAL) {
        AUTO_JSON cJSON *earlier = processes;

        clock_sleep(interval);
        if ((result = ask(directory, &processes, error)))
            break;
        add_rates(processes, earlier);
        json_sort(processes, "live_bytes");
        if (command->wants_json || !isatty(STDOUT_FILENO))
            break;
        draw(processes);
    }
    if (!result && command->wants_json)
        json_print_line(processes);
    else if (!result)
        memory_text_top(stdout, processes, INT32_MAX);
    return result;
}

int command_top(char **argv)
{
    struct store_command command = {
        .usage = "Usage: faultline top [FLAGS]\n\n"
                 "Shows each process's device memory, and its probed calls and errors a second, as the\n"
                 "running agent counts them. On a terminal the table is drawn anew each second until\n"
                 "Ctrl-C; elsewhere, and with --json, there is one sample. Where waits have no probe,\n"
                 "their counts are estimates.",
        .needs = NEEDS_AGENT,
        .examples = "  sudo faultline top\n"
                    "  sudo faultline top --json | jq '.[] | {pid, live_bytes}'",
        .run = show,
    };

    return store_command_run(&command, argv);
}
