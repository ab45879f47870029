#include "attach/wait.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "attach/json.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "incident/member_debugger.h"
#include "store/save.h"

#define FOR_EVER (10 * 365 * DAY)
#define MAX_PAUSE (5 * MINUTE)
#define MAX_OUTCOME (256 << 20)
#define ATTACHED '+'
#define NOT_ATTACHED '-'

struct watcher {
    struct attach_results *results;
    const struct settings *settings;
    struct attach_process *process;
    int pipe;
    char dump_file[PATH_MAX];
};

static void report_attached(void *context)
{
    struct watcher *watcher = context;

    watcher->process->is_attached = true;
    file_write(watcher->pipe, &(char){ATTACHED}, 1);
}

static void write_dump(struct watcher *watcher, const char *transcript)
{
    file_make_parents(AT_FDCWD, watcher->dump_file, 0700);
    AUTO_FD int file = open(watcher->dump_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0 || file_write(file, transcript, strlen(transcript)))
        attach_results_add(watcher->results, watcher->process->pid, "dump_read", SEVERITY_ERROR, NULL,
                           "cannot write %s: %s", watcher->dump_file, strerror(errno));
}

static cJSON *store_result(struct watcher *watcher, struct debugger_result *captured)
{
    const struct target *target = &watcher->process->target;
    struct incident *incident = incident_new();
    struct member *member = incident ? calloc(1, sizeof(*member)) : NULL;
    AUTO_FREE char *document = NULL;
    struct store *store = NULL;
    struct verdict verdict;
    struct error error;

    if (member) {
        *member = (struct member){.kind = FINDING_SNAPSHOT,
                                  .time = captured->time,
                                  .ids = target->ids,
                                  .identity = target->identity};
        history_note(&member->history, captured->time, "captured by faultline attach");
        member_take_debugger_result(member, captured);
        incident_add(incident, member);
        if (store_open_for_writing(watcher->settings->state_dir, watcher->settings->quota, &store, &error))
            attach_results_add(watcher->results, target->ids.pid, "store", SEVERITY_WARN, NULL, "%s",
                               error.text);
        document = incident_save(store, incident, &(struct saving){0}, &(struct device_health){0}, &verdict);
    }
    store_close(store);
    incident_free(incident);
    return cJSON_Parse(document);
}

static void add_debugger_results(struct watcher *watcher, const struct debugger_result *captured)
{
    struct attach_results *results = watcher->results;
    uint32_t pid = watcher->process->pid;
    const char *reason = captured->report.reason.text;
    struct threads threads = {0};

    if (captured->was_cancelled)
        attach_results_add(results, pid, "cuda_gdb", SEVERITY_WARN, NULL, "interrupted");
    else if (captured->report.status != DEBUGGER_CAPTURED)
        attach_results_add(results, pid, "cuda_gdb", SEVERITY_ERROR, "see dump.log", "%s: %s",
                           watcher->process->is_attached ? "the debugger failed" : "the attach failed",
                           reason);
    else if (*reason)
        attach_results_add(results, pid, "cuda_gdb", SEVERITY_WARN, "see dump.log", "%s", reason);
    else
        attach_results_add(results, pid, "cuda_gdb", SEVERITY_OK, NULL, "%s",
                           captured->has_exited ? "the process has ended"
                           : captured->kind     ? "captured and detached"
                                                : "the time is up; detached");
    if (!threads_read(&watcher->process->target, &threads) && threads.items->tracer &&
        watcher->process->is_attached)
        attach_results_add(results, pid, "detach", SEVERITY_WARN, "end that process",
                           "it is still traced, by pid %u", threads.items->tracer);
    threads_free(&threads);
}

static void add_capture_results(struct watcher *watcher, enum result_kind kind, bool has_watched,
                                const cJSON *incident)
{
    static const char where[] =
        "see the report's exception, location and cpu_backtrace, or run `faultline why`";
    struct attach_results *results = watcher->results;
    uint32_t pid = watcher->process->pid;

    if (kind == RESULT_EXCEPTION)
        attach_results_add(results, pid, "cuda_exception", SEVERITY_ERROR, where, "%s",
                           json_text(incident, "summary"));
    else if (has_watched)
        attach_results_add(results, pid, "cuda_exception", SEVERITY_OK, NULL, "no device exception was seen");
    if (kind == RESULT_SIGNAL)
        attach_results_add(results, pid, "host_signal", SEVERITY_ERROR, where, "%s",
                           json_text(incident, "summary"));
    if (kind && results->options->no_parse)
        attach_results_add(results, pid, "parse_warn", SEVERITY_WARN, NULL, NOT_PARSED);
}

static cJSON *watch(struct watcher *watcher, int cancel)
{
    const struct attach_options *options = watcher->results->options;
    struct attach_process *process = watcher->process;
    struct target *target = &process->target;
    uint64_t until = clock_now() + (options->timeout ? options->timeout : FOR_EVER);
    struct gdb_device_options device_options = {
        .until = options->now ? 0 : until,
        .max_pause = options->now && options->timeout ? options->timeout : MAX_PAUSE,
        .on_attached = report_attached,
        .context = watcher,
    };
    cJSON *outcome = cJSON_CreateObject();
    struct debugger_result captured;

    python_layout_find(&target->python, &target->mappings, target->identity.executable, target->proc,
                       target->root);
    gdb_device_run(&device_options,
                   (struct debugger_job){.target = target, .threads = &process->threads, .cancel = cancel},
                   &process->debugger, &captured);
    if (!process->is_attached)
        file_write(watcher->pipe, &(char){NOT_ATTACHED}, 1);
    if (options->keep_logs)
        write_dump(watcher, captured.transcript ? captured.transcript : "");
    add_debugger_results(watcher, &captured);

    bool has_watched = captured.report.status == DEBUGGER_CAPTURED || captured.was_cancelled;
    cJSON *incident = captured.kind ? store_result(watcher, &captured) : NULL;
    add_capture_results(watcher, captured.kind, has_watched, incident);
    cJSON_AddItemToObject(outcome, "report", attach_json_of_report(options, watcher->dump_file, incident));
    cJSON_AddItemToObject(outcome, "incident", incident);
    json_add_text(outcome, "error", has_watched ? NULL : captured.report.reason.text);
    json_add_integer(outcome, "gdb_rc",
                     captured.was_cancelled                 ? 130
                     : !has_watched                         ? 1
                     : captured.kind || captured.has_exited ? 0
                                                            : 124);
    debugger_result_clear(&captured);
    return outcome;
}

static void leave_terminal(void)
{
    AUTO_FD int nothing = open("/dev/null", O_RDWR);

    setsid();
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
}

static __attribute__((noreturn)) void run_watcher(struct watcher *watcher, int cancel)
{
    struct attach_results *results = watcher->results;

    if (!results->options->foreground)
        leave_terminal();
    results->is_quiet = true;
    results->results = cJSON_CreateArray();

    cJSON *outcome = watch(watcher, cancel);
    if (!results->options->foreground)
        attach_json_append_to_ilog(results, watcher->process->pid, outcome);
    cJSON_AddItemToObject(outcome, "results", results->results);
    char *text = cJSON_PrintUnformatted(outcome);
    _exit(!text || file_write(watcher->pipe, text, strlen(text)));
}

/* Returns a signalfd. The watchers inherit it, and each reads its own signals from it. */
static int take_signals(void)
{
    sigset_t set;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void start_watcher(struct attach_results *results, const struct settings *settings,
                          struct attach_process *process, int signals)
{
    struct watcher watcher = {results, settings, process, -1, ""};
    int ends[2] = {-1, -1};
    char now[32];

    snprintf(watcher.dump_file, sizeof(watcher.dump_file), "%s/cuda_debug_%u_%s/dump.log", results->directory,
             process->pid, local_time(now, sizeof(now), TIME_COMPACT));
    if (results->options->keep_logs)
        attach_results_add_info(results, "pid %u: the debugger's output goes to %s", process->pid,
                                watcher.dump_file);
    process->watcher = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    watcher.pipe = ends[1];
    if (process->watcher == 0) {
        close(ends[0]);
        if (results->options->foreground)
            prctl(PR_SET_PDEATHSIG, SIGTERM);
        run_watcher(&watcher, signals);
    }
    if (process->watcher < 0)
        attach_results_add(results, process->pid, "fork", SEVERITY_ERROR, NULL,
                           "cannot start its watcher: %s", strerror(errno));
    close_fd(&ends[1]);
    process->pipe = ends[0];
}

/* Waits until this process's watcher writes or ends. Meanwhile any signal makes all watchers detach. */
static void await_watcher(const struct attach_process *process, const struct attach_process *all,
                          size_t count, int signals)
{
    struct pollfd sources[] = {{.fd = process->pipe, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    struct signalfd_siginfo signal;

    while (poll(sources, COUNT(sources), -1) <= 0 || !sources[0].revents)
        if (read(signals, &signal, sizeof(signal)) == sizeof(signal))
            for (size_t i = 0; i < count; i++)
                if (all[i].watcher > 0)
                    kill(all[i].watcher, SIGTERM);
}

static void collect_outcome(struct attach_results *results, struct attach_process *process)
{
    AUTO_BUFFER struct buffer text = {0};
    const cJSON *result;

    file_read_fd(process->pipe, MAX_OUTCOME, 0, &text);
    waitpid(process->watcher, NULL, 0);
    process->watcher = 0;
    process->outcome = cJSON_Parse(text.data);
    cJSON_ArrayForEach (result, json_member(process->outcome, "results"))
        attach_results_add_json(results, result);
    if (!process->outcome)
        attach_results_add(results, process->pid, "phase2", SEVERITY_ERROR, NULL, "its watcher died");
}

void attach_wait_run(struct attach_results *results, const struct settings *settings,
                     struct attach_process *processes, size_t count)
{
    AUTO_FD int signals = take_signals();
    char status;

    for (size_t i = 0; i < count; i++)
        if (processes[i].has_passed)
            start_watcher(results, settings, &processes[i], signals);
    for (struct attach_process *process = processes; process < processes + count; process++) {
        if (process->watcher <= 0)
            continue;
        await_watcher(process, processes, count, signals);
        process->is_attached = read(process->pipe, &status, 1) == 1 && status == ATTACHED;
        if (process->is_attached)
            attach_results_add_info(results, "pid %u: attached; watcher %d detaches on SIGTERM", process->pid,
                                    process->watcher);
    }
    for (struct attach_process *process = processes; process < processes + count; process++) {
        if (process->watcher <= 0 || (process->is_attached && !results->options->foreground))
            continue;
        await_watcher(process, processes, count, signals);
        collect_outcome(results, process);
    }
}
