#include "cli/doctor_checks.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/control_socket.h"
#include "agent/kmsg.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "kernel/features.h"
#include "probe/host_libraries.h"
#include "probe/plan.h"
#include "probe/selftest.h"
#include "store/store.h"
#include "vendor/arming.h"

static __attribute__((format(printf, 4, 5))) void add(struct doctor_checks *checks, const char *name,
                                                      enum grade grade, const char *format, ...)
{
    va_list arguments;

    if (checks->count == COUNT(checks->items))
        return;

    struct doctor_check *check = &checks->items[checks->count++];

    check->name = name;
    check->grade = grade;
    va_start(arguments, format);
    vsnprintf(check->detail, sizeof(check->detail), format, arguments);
    va_end(arguments);
}

static void ignore_incident(void *context, const char *document)
{
}

/* Leaves a missing store uncreated, and tests the nearest directory above it that exists. */
static void check_store(const struct settings *settings, struct doctor_checks *checks)
{
    char path[PATH_MAX];
    char *nearest = path;
    struct store *store = NULL;
    struct error error;
    int count = 0;

    TEXT_COPY(path, settings->state_dir);
    while (access(nearest, F_OK) && errno == ENOENT && strlen(nearest) > 1)
        nearest = dirname(nearest);
    if (access(nearest, W_OK | X_OK))
        count = error_errno(&error, "cannot write to %s; give another --state-dir", nearest);
    else if (access(settings->state_dir, F_OK) == 0 &&
             !(count = store_open_for_reading(settings->state_dir, &store, &error)))
        count = store_each(store, false, ignore_incident, NULL, &error);
    store_close(store);
    if (count < 0)
        add(checks, "store", GRADE_FAIL, "%s", error.text);
    else
        add(checks, "store", GRADE_OK, "%s is writable, and holds %d incident%s", settings->state_dir, count,
            count == 1 ? "" : "s");
}

/* A running agent may have been given a --kmsg that this command was not. Returns whether one answered. */
static bool check_agents_kernel_log(const struct settings *settings, struct doctor_checks *checks)
{
    AUTO_JSON cJSON *paths = NULL;
    struct error ignored;

    control_socket_ask(settings->state_dir, "kernel-log", &paths, &ignored);

    const char *path = cJSON_GetStringValue(cJSON_GetArrayItem(paths, 0));

    if (path && strcmp(path, "/dev/null") == 0)
        add(checks, "kernel log", GRADE_WARN, "the running agent reads none, so no Xid will be seen");
    else if (path)
        add(checks, "kernel log", GRADE_OK, "the running agent reads %s", path);
    return path;
}

static void check_kernel_log(const struct settings *settings, struct doctor_checks *checks)
{
    if (!settings->kmsg && check_agents_kernel_log(settings, checks))
        return;

    const char *path = settings->kmsg ? settings->kmsg : DEFAULT_KMSG;
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        add(checks, "kernel log", settings->kmsg ? GRADE_FAIL : GRADE_WARN, "%s: %s; no Xid will be seen",
            path, strerror(errno));
    else
        add(checks, "kernel log", GRADE_OK, "%s is readable", path);
}

static bool is_on(const char *variable)
{
    const char *value = getenv(variable);

    return value && strtol(value, NULL, 10);
}

static void check_arming(const struct settings *settings, struct doctor_checks *checks)
{
    AUTO_JSON cJSON *pids = NULL;
    AUTO_JSON cJSON *refusals = NULL;
    struct error ignored;
    const cJSON *pid, *refusal;

    if (is_on(ARMING_WAITS) && is_on(ARMING_DUMPS))
        add(checks, "arming", GRADE_WARN, "this environment " ARMING_CONFLICT);
    control_socket_ask(settings->state_dir, "conflicts", &pids, &ignored);
    cJSON_ArrayForEach (pid, pids)
        add(checks, "arming", GRADE_WARN, "pid %.0f " ARMING_CONFLICT, pid->valuedouble);
    control_socket_ask(settings->state_dir, "refusals", &refusals, &ignored);
    cJSON_ArrayForEach (refusal, refusals)
        add(checks, "arming", GRADE_WARN, "pid %.0f " ARMING_NO_WAIT "%s", json_number(refusal, "pid"),
            json_text(refusal, "reason"));
}

static void describe_driver(struct doctor_checks *checks, const char *path,
                            const struct probe_offsets *offsets)
{
    size_t ways[RESULT_WAYS] = {0};
    bool has_stepped_entry = false;

    for (const struct probed_function *function = offsets->items; function < offsets->items + offsets->count;
         function++) {
        ways[plan_result_way(checks->policy, function)] += !call_is_entry_only(function->spec.kind);
        has_stepped_entry |= function->places.entry.is_stepped;
    }

    bool is_lean = checks->policy.depth == PROBES_AUTO && offsets->log.count;
    bool maps_page = has_stepped_entry || ways[WAY_STEPPED] || ways[WAY_RETURN_PROBE];

    add(checks, "results", is_lean && !maps_page ? GRADE_OK : GRADE_WARN,
        "%s: %zu functions show theirs at an emulated instruction, %zu at a stepped one, %zu by a return "
        "probe and %zu "
        "not at all. %s, and %s",
        path, ways[WAY_EMULATED], ways[WAY_STEPPED], ways[WAY_RETURN_PROBE], ways[WAY_UNSEEN],
        is_lean ? "A job in its steady state takes no trap" : "Every wait takes a trap",
        maps_page ? "a job gets a [uprobes] page, which CRIU before 4.2 refuses" : "CRIU can checkpoint it");
}

static void describe_library(struct doctor_checks *checks, const char *path,
                             const struct probe_offsets *offsets)
{
    const struct failure_log *log = &offsets->log;

    add(checks, "library", GRADE_OK, "%s: %zu functions to probe", path, offsets->count);
    if (log->count)
        add(checks, "failed calls", GRADE_OK,
            "%s: one probe on its failure log sees those of %u of its %u exports (at 0x%x, the format in "
            "argument %u, the result %s)",
            path, log->count, log->exports, log->probe.offset, log->probe.format_arg + 1,
            log->probe.flags & LOG_HAS_LIST ? "in a va_list" : "in the next");
    else if (probe_offsets_are_of_driver(offsets))
        add(checks, "failed calls", GRADE_WARN,
            "%s: %s, so probes see the results of waits, copies and allocations; any other call's "
            "error is seen only if the program looks it up",
            path, log->why_not);
    if (probe_offsets_are_of_driver(offsets) && checks->policy.depth != PROBES_NONE)
        describe_driver(checks, path, offsets);
}

static void check_library(struct doctor_checks *checks, const char *path, int file, enum grade grade_if_bad)
{
    static struct probe_offsets offsets;
    struct error error;

    if (file < 0)
        add(checks, "library", grade_if_bad, "%s: %s", path,
            file == -ENOEXEC ? "not a regular file" : strerror(-file));
    else if (probe_offsets_find(file, FILE_LIBRARY, &offsets, &error))
        add(checks, "library", grade_if_bad, "%s: %s", path, error.text);
    else
        describe_library(checks, path, &offsets);
}

static void check_host_library(void *checks, const char *path, int file)
{
    check_library(checks, path, file, GRADE_WARN);
}

static void check_libraries(const struct settings *settings, struct doctor_checks *checks)
{
    size_t before = checks->count;

    for (size_t i = 0; i < settings->library_count; i++) {
        AUTO_FD int file = file_open_regular(AT_FDCWD, settings->libraries[i]);

        check_library(checks, settings->libraries[i], file, GRADE_FAIL);
    }
    host_libraries_visit(settings->fleet.host_root, check_host_library, checks);
    if (checks->count == before)
        add(checks, "library", GRADE_WARN,
            "no libcuda or AscendCL was found on this machine. A job's own copy is probed once the job loads "
            "it, "
            "so its first calls may be missed; name the file with --library to avoid that");
}

static void check_cost(const struct settings *settings, struct kernel *kernel, bool with_returns,
                       struct doctor_checks *checks)
{
    struct uprobes *trial = NULL;
    struct probe_cost probe_cost;
    struct error error;
    int result = selftest_cost(kernel, with_returns, &probe_cost, &trial, &error);

    uprobes_free(trial);
    if (result)
        return add(checks, "probe cost", GRADE_FAIL, "%s", error.text);
    checks->probe_cost = probe_cost.return_ns;
    add(checks, "probe cost", GRADE_OK,
        "%.2f us a probed call, %.2f us a recorded launch, %.2f us more where the kernel must "
        "single-step, and up to %.2f us more after a pause",
        probe_cost.return_ns / 1000.0, probe_cost.entry_ns / 1000.0, probe_cost.step_ns / 1000.0,
        probe_cost.cold_ns[COLD_STEPS - 1] / 1000.0);
    if (settings->budget > 0)
        add(checks, "budget", GRADE_OK, "%g%% is at most %.0f probed calls a second for each process",
            100 * settings->budget, settings->budget * SECOND / probe_cost.return_ns);
    else
        add(checks, "budget", GRADE_WARN, "--budget off: a process pays for every call that it makes");
}

static void check_shed(const struct settings *settings, struct doctor_checks *checks)
{
    AUTO_JSON cJSON *processes = NULL;
    const cJSON *process, *call;
    struct error ignored;

    control_socket_ask(settings->state_dir, "top", &processes, &ignored);
    cJSON_ArrayForEach (process, processes) {
        char calls[200] = "";
        cJSON_ArrayForEach (call, json_member(process, "shed"))
            snprintf(calls + strlen(calls), sizeof(calls) - strlen(calls), "%s%s", *calls ? ", " : "",
                     cJSON_GetStringValue(call) ?: "");
        if (*calls)
            add(checks, "shed", GRADE_WARN, "pid %.0f (%s) has paid %.0f ms; only sampled: %s",
                json_number(process, "pid"), json_text_or(process, "name", "comm"),
                json_number(process, "paid_ms"), calls);
    }
}

static void check_probes(const struct settings *settings, struct kernel *kernel, struct doctor_checks *checks)
{
    bool with_returns = settings->depth != PROBES_ENTRY;
    struct uprobes *trial = NULL;
    struct error error;

    if (settings->depth == PROBES_NONE) {
        add(checks, "uprobes", GRADE_WARN, "--probes none: only crashes are seen");
        return;
    }
    if (kernel_attach_method(kernel) == ATTACH_MULTI)
        add(checks, "uprobes", GRADE_OK, "uprobe_multi");
    else
        add(checks, "uprobes", GRADE_WARN,
            "perf events: nothing is missed, but stopping takes about 0.1 s a probe");
    bool is_safe = with_returns && selftest_return_probes(kernel, &trial, &error) == 0;
    if (!with_returns)
        error_format(&error, "--probes entry");
    with_returns = is_safe || settings->forces_returns;
    checks->policy.has_return_probes = with_returns;
    uprobes_free(trial);
    if (is_safe)
        add(checks, "return probes", GRADE_OK, "safe under seccomp and backtrace()");
    else if (settings->depth == PROBES_AUTO)
        add(checks, "return probes", GRADE_WARN,
            "%s: none is used, so a driver whose functions leave by a jump shows no results", error.text);
    else if (with_returns)
        add(checks, "return probes", GRADE_WARN, "--probes forced, although %s", error.text);
    else
        add(checks, "return probes", GRADE_WARN,
            "%s: there is no memory ledger, and on a driver without a failure log no init "
            "failures, and faults are known only by their error strings",
            error.text);
    check_cost(settings, kernel, with_returns, checks);
}

static void try_debugger(const struct settings *settings, struct kernel *kernel, pid_t pid,
                         struct debugger_report *report)
{
    struct debugger_options options = {.named = settings->debugger};
    AUTO_BUFFER struct buffer list = {0};
    struct threads threads = {0};
    struct target target;

    report->status = DEBUGGER_FAILED;
    error_format(&report->reason, "the trial process could not be stopped");
    if (waitpid(pid, NULL, WUNTRACED) != pid || kernel_add_command(kernel, pid) ||
        kernel_list_processes(kernel, pid, &list) || list.size < sizeof(struct process_ids))
        return;
    target_init(&target, (const struct process_ids *)list.data);
    if (!target_open(&target) && !threads_await_stop(kernel, &target, UINT64_MAX, &threads))
        gdb_host_run(&options,
                     &(struct debugger_job){.target = &target,
                                            .threads = &threads,
                                            .faulting_tid = pid,
                                            .deadline = clock_now() + settings->escalation.max_pause,
                                            .cancel = -1},
                     report);
    threads_free(&threads);
    target_close(&target);
}

static void check_debugger(const struct settings *settings, struct kernel *kernel,
                           struct doctor_checks *checks)
{
    struct debugger_report report = {0};
    uint64_t began = clock_now();

    if (!settings->escalation.enabled) {
        add(checks, "debugger", GRADE_OK, "not used: --escalate off");
        return;
    }

    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        raise(SIGSTOP);
        _exit(0);
    }
    if (pid < 0) {
        add(checks, "debugger", GRADE_WARN, "cannot start a trial process: %s", strerror(errno));
        return;
    }
    try_debugger(settings, kernel, pid, &report);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    if (report.status == DEBUGGER_CAPTURED)
        add(checks, "debugger", GRADE_OK, "%s (%s) attached to a trial process in %.1f s",
            report.version.text, report.path, (double)(clock_now() - began) / SECOND);
    else
        add(checks, "debugger", GRADE_WARN, "%s; incidents will still have every thread's stack",
            report.reason.text);
    debugger_report_clear(&report);
}

void doctor_checks_run(const struct settings *settings, struct doctor_checks *checks)
{
    /* SCOPE_COMMAND holds no process until one is added, so no job is touched. */
    struct kernel_options options = {
        .scope = SCOPE_COMMAND, .method = settings->method, .is_basic = settings->has_basic_programs};
    struct kernel *kernel = NULL;
    struct error error;

    if (kernel_new(&options, &kernel, &error))
        add(checks, "kernel", GRADE_FAIL, "%s", error.text);
    else
        add(checks, "kernel", GRADE_OK, "the %sBPF programs load; signals, exits and tracers are seen",
            kernel_is_basic(kernel) ? "basic " : "");
    if (settings->cgroup && kernel_features_cgroup(settings->cgroup, &(struct bpf_settings){0}, &error))
        add(checks, "scope", GRADE_FAIL, "%s", error.text);
    else
        add(checks, "scope", GRADE_OK, "%s",
            settings->cgroup ? settings->cgroup : "every process in this PID namespace and below");
    check_store(settings, checks);
    check_kernel_log(settings, checks);
    check_arming(settings, checks);
    checks->policy = (struct probe_policy){settings->depth, settings->depth != PROBES_ENTRY};
    if (kernel)
        check_probes(settings, kernel, checks);
    check_libraries(settings, checks);
    if (kernel)
        check_debugger(settings, kernel, checks);
    check_shed(settings, checks);
    kernel_free(kernel);
}
