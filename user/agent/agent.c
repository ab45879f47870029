#include "agent/agent.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <sys/eventfd.h>

#include "agent/child_command.h"
#include "agent/control_commands.h"
#include "agent/control_socket.h"
#include "agent/event_merge.h"
#include "agent/job_checks.h"
#include "agent/kmsg.h"
#include "agent/log_queue.h"
#include "agent/node_tasks.h"
#include "agent/outputs.h"
#include "agent/process_table.h"
#include "agent/reload.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/service_manager.h"
#include "detect/overflow.h"
#include "node/core_files.h"

#include "agent/probe_setup.h"
#include "agent/scanner.h"
#include "kernel/features.h"
#include "monitor/checks.h"

#define HOUSEKEEPING SECOND
#define POLL_PERIOD (SECOND / 2)
#define START_POLL (2 * MILLISECOND)
#define START_TIMEOUT (10 * SECOND)
#define STOP_TIMEOUT (15 * SECOND)
/* How long stderr gets to take "ready" ahead of the command's output, and to take the last lines. */
#define READY_TIMEOUT (100 * MILLISECOND)
#define LAST_LINES_TIMEOUT (2 * SECOND)

enum {
    ON_SIGNAL,
    ON_SCAN_RESULT,
    ON_WINDOW,
    ON_JOB_CHECKS,
    ON_POLL,
    ON_HOUSEKEEPING,
    ON_START_POLL,
    ON_TARGET_END,
    ON_LIBRARY_CHANGE,
    ON_POD_CACHE,
    SOURCES
};

struct agent {
    const struct settings *settings;
    struct recording *recording;        /* may be NULL */
    struct node_settings node_settings; /* until the first reload */
    struct services services;
    struct child_command command;
    struct event_base *loop;
    struct event *sources[SOURCES];
    struct event_merge *event_merge;
    struct process_table *process_table;
    struct scanner *scanner;
    struct node_tasks tasks;
    struct job_checks *job_checks;
    struct kmsg *kmsg;
    struct control_socket *control;
    struct outputs *outputs;
    struct reloads *reloads;
    struct calibration calibration;
    uint64_t endings; /* how many contexts and ledgers had ended at the last sweep */
    int signals;
    int status;
};

static enum scope_kind scope_of(const struct agent *agent)
{
    if (agent->settings->command || agent->recording)
        return SCOPE_COMMAND;
    return agent->settings->cgroup ? SCOPE_CGROUP : SCOPE_NODE;
}

static void deliver(void *context, struct message *message)
{
    struct agent *agent = context;

    if (message->event && message->event->header.kind == EVENT_ENTERED) {
        scanner_scan(agent->scanner, message->pid);
        message_free(message);
    } else {
        process_table_route(agent->process_table, message);
    }
}

static void rescan(void *context)
{
    scanner_scan(((struct agent *)context)->scanner, 0);
}

static void on_scan_result(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;
    struct process_ids ids;

    while (scanner_take(agent->scanner, &ids)) {
        /* A message about the process's exec that came later would end the monitor that starts here. */
        event_merge_drain(agent->event_merge);
        process_table_admit(agent->process_table, &ids);
    }
}

static void on_window(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    event_merge_drain(agent->event_merge);
    kernel_end_window(agent->services.kernel);
    process_table_post_to_all(agent->process_table, MESSAGE_WINDOW);
}

static void on_library_change(evutil_socket_t fd, short what, void *context)
{
    eventfd_t count;

    if (eventfd_read(fd, &count) == 0)
        process_table_post_to_all(((struct agent *)context)->process_table, MESSAGE_PROBE);
}

static void on_job_checks(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    job_checks_run(agent->job_checks);
    process_table_post_to_all(agent->process_table, MESSAGE_ACTIVITY);
}

static void poll_if_wanted(void *context, struct monitor *monitor)
{
    if (monitor_status(monitor).wants_poll)
        monitor_post(monitor, message_new(MESSAGE_POLL, 0, 0));
}

static void follow_cgroup(struct agent *agent, const char *path)
{
    enum cgroup_change change = kernel_follow_cgroup(agent->services.kernel, path);

    if (change == CGROUP_GONE)
        log_line("--cgroup %s is gone; nothing is watched until it is made again", path);
    if (change != CGROUP_NEW)
        return;
    log_line("--cgroup %s has been made again, and is watched from now on", path);
    rescan(agent);
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    if (scope_of(agent) == SCOPE_CGROUP)
        follow_cgroup(agent, agent->settings->cgroup);
    if (agent->job_checks && __atomic_exchange_n(&agent->services.wants_job_checks, false, __ATOMIC_RELAXED))
        job_checks_run(agent->job_checks);
    process_table_visit(agent->process_table, poll_if_wanted, NULL);
    if (__atomic_exchange_n(&agent->services.wants_counts, false, __ATOMIC_RELAXED))
        process_table_post_to_all(agent->process_table, MESSAGE_SAMPLE);
    if (agent->services.depth == PROBES_AUTO && kernel_has_outsiders(agent->services.kernel))
        node_tasks_spare_outsiders(&agent->tasks);
}

static void on_log_entry(void *context, const struct log_entry *entry)
{
    struct agent *agent = context;

    if (!recent_xids_add(&agent->services.recent_xids, entry))
        return;
    correlator_submit_log_entry(agent->services.correlator, entry);
    if (entry->pid || entry->xid->role == XID_PROCESS)
        process_table_post_to_all(agent->process_table, MESSAGE_LOG);
}

static void on_old_log_entry(void *context, const struct log_entry *entry)
{
    correlator_submit_old_log_entry(((struct agent *)context)->services.correlator, entry);
}

static void on_log_overrun(void *context)
{
    kernel_count_loss(((struct agent *)context)->services.kernel, LOSS_KERNEL_LOG, 1);
}

static void on_housekeeping(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    if (escalation_check_guard(agent->services.escalation))
        process_table_post_to_all(agent->process_table, MESSAGE_REARM);
    event_merge_drain(agent->event_merge);
    if (agent->services.correlator)
        correlator_expire(agent->services.correlator);
    if (agent->services.correlator && correlator_awaits_reset(agent->services.correlator))
        node_tasks_ask_for_resets(&agent->tasks);
    process_table_sweep(agent->process_table);
    probe_setup_update_cost(agent->services.kernel, &agent->calibration,
                            pacing_count(agent->services.pacing));
    outputs_heartbeat(agent->outputs);

    uint64_t endings =
        kernel_teardowns(agent->services.kernel) + memory_users_removed(agent->services.memory_users);
    if (endings != agent->endings)
        node_tasks_sweep_ledger(&agent->tasks);
    agent->endings = endings;
}

static bool is_idle(struct agent *agent)
{
    return __atomic_load_n(&agent->services.busy, __ATOMIC_ACQUIRE) == 0;
}

static struct timeval to_timeval(uint64_t span)
{
    return (struct timeval){.tv_sec = (time_t)(span / SECOND),
                            .tv_usec = (suseconds_t)(span % SECOND / 1000)};
}

static void on_target_end(evutil_socket_t fd, short what, void *context)
{
    event_base_loopbreak(((struct agent *)context)->loop);
}

static void take_record(void *context, const struct memory_record *record)
{
    recorder_add_record(((struct agent *)context)->services.recorder, record);
}

/* The agent is ready once the processes that were running before it have their probes. */
static void on_start_poll(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;
    bool has_scanned = is_idle(agent);

    on_scan_result(fd, what, agent);
    if (!(has_scanned && is_idle(agent)) && clock_now() - agent->services.started < START_TIMEOUT)
        return;
    event_del(agent->sources[ON_START_POLL]);
    for (size_t i = 0; i < COUNT(agent->calibration.trials); i++) {
        uprobes_free_later(agent->calibration.trials[i], &agent->services.busy);
        agent->calibration.trials[i] = NULL;
    }
    malloc_trim(0);
    outputs_set_ready(agent->outputs);
    log_line("ready");
    if (agent->command.pid)
        log_queue_flush(READY_TIMEOUT);
    if (!agent->command.pid && !agent->recording)
        service_manager_say_ready();
    child_command_let_run(&agent->command);
    if (!agent->recording)
        return;
    agent->recording->has_begun = true;
    if (agent->recording->duration) {
        struct timeval duration = to_timeval(agent->recording->duration);
        event_base_loopexit(agent->loop, &duration);
    }
}

static void on_pod_cache(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    pod_cache_acknowledge(agent->services.pod_cache);
    process_table_post_to_all(agent->process_table, MESSAGE_PROBE);
}

static void on_reload(struct agent *agent)
{
    if (!reload(agent->settings, &agent->services, agent->outputs, &agent->reloads))
        return;

    struct timeval period = to_timeval(hang_look_period(services_settings(&agent->services)->hang_after));
    event_add(agent->sources[ON_JOB_CHECKS], &period);
    escalation_check_guard(agent->services.escalation);
    process_table_post_to_all(agent->process_table, MESSAGE_REARM);
    log_line("reloaded the settings");
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;
    struct signalfd_siginfo signal;

    while (read(agent->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        int status = child_command_poll(&agent->command);

        if (status >= 0) {
            agent->status = status;
            event_base_loopbreak(agent->loop);
        } else if (signal.ssi_signo == SIGCHLD) {
            continue;
        } else if (agent->command.pid) {
            /* What the terminal sends reaches the command by itself. */
            if (signal.ssi_code != SI_KERNEL)
                kill(agent->command.pid, (int)signal.ssi_signo);
        } else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT || signal.ssi_signo == SIGQUIT) {
            event_base_loopbreak(agent->loop);
        } else if (signal.ssi_signo == SIGHUP && agent->outputs) {
            on_reload(agent);
        }
    }
}

/* Call it before any thread starts, so that all of them inherit the mask. */
static int take_signals(struct agent *agent, struct error *error)
{
    static const int taken[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaddset(&set, taken[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    agent->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return agent->signals < 0 ? error_errno(error, "signalfd") : 0;
}

static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int add_source(struct agent *agent, int source, int fd, uint64_t period, event_callback_fn callback)
{
    struct timeval interval = to_timeval(period);

    agent->sources[source] = event_new(agent->loop, fd, EV_PERSIST | (period ? 0 : EV_READ), callback, agent);
    return !agent->sources[source] || event_add(agent->sources[source], period ? &interval : NULL);
}

static void on_request(void *context, const char *request, int socket)
{
    struct agent *agent = context;

    event_merge_drain(agent->event_merge);
    control_commands_answer(agent->process_table, &agent->tasks, request, socket);
}

/* The agent runs on without the kernel log or the control socket, unless --kmsg named a log. */
static int start_listening(struct agent *agent, struct error *error)
{
    const struct settings *settings = agent->settings;
    struct kmsg_handlers handlers = {on_log_entry, on_old_log_entry, on_log_overrun, agent};
    int result =
        kmsg_new(agent->loop, settings->kmsg ? settings->kmsg : DEFAULT_KMSG, &handlers, &agent->kmsg, error);

    if (result && settings->kmsg) {
        agent->status = EXIT_USAGE;
        return result;
    }
    if (result)
        log_line("no Xid will be seen: %s", error->text);
    else
        agent->services.kernel_log = settings->kmsg ?: DEFAULT_KMSG;
    if (control_socket_new(agent->loop, settings->state_dir, on_request, agent, &agent->control, error))
        log_line("`faultline stuck`, `top` and `mem` will not work: %s", error->text);
    return 0;
}

static int start_detection(struct agent *agent, struct error *error)
{
    const struct settings *settings = agent->settings;
    int result = outputs_new(settings, &agent->services, &agent->outputs, error);

    if (result) {
        agent->status = result == -ELIBACC ? EXIT_FAILURE : EXIT_USAGE;
        return result;
    }
    agent->job_checks = job_checks_new(agent->process_table, &agent->services);
    agent->services.correlator = correlator_new(&(struct correlator_options){
        .store = agent->services.store,
        .recent_xids = &agent->services.recent_xids,
        .node = settings->fleet.node,
        .listener = outputs_listener(agent->outputs),
        .busy = &agent->services.busy,
    });
    if (!agent->job_checks || !agent->services.correlator ||
        add_source(agent, ON_POD_CACHE, pod_cache_fd(agent->services.pod_cache), 0, on_pod_cache) ||
        add_source(agent, ON_WINDOW, -1, settings->window, on_window) ||
        add_source(agent, ON_JOB_CHECKS, -1, hang_look_period(settings->hang_after), on_job_checks))
        return error_errno(error, "cannot start the event loop");
    core_files_account(&agent->services);
    return start_listening(agent, error);
}

static int start_loop(struct agent *agent, struct error *error)
{
    const struct target *target = agent->recording ? agent->recording->target : NULL;
    struct event_merge_handlers handlers = {.deliver = deliver,
                                            .mappings_lost = rescan,
                                            .take_record = agent->recording ? take_record : NULL,
                                            .context = agent};

    agent->loop = event_base_new();
    agent->process_table =
        process_table_new(&agent->services, agent->recording ? recording_checks : agent_checks);
    agent->scanner = scanner_new(&agent->services);
    node_tasks_init(&agent->tasks, &agent->services);
    agent->services.memory_users = memory_users_new(agent->services.kernel);
    agent->services.pacing = pacing_new();
    agent->services.gpus = gpu_table_new();
    if (!agent->loop || !agent->process_table || !agent->services.memory_users || !agent->services.pacing ||
        !agent->scanner || add_source(agent, ON_SIGNAL, agent->signals, 0, on_signal) ||
        add_source(agent, ON_SCAN_RESULT, scanner_fd(agent->scanner), 0, on_scan_result) ||
        add_source(agent, ON_LIBRARY_CHANGE, libraries_mode_changes_fd(agent->services.libraries), 0,
                   on_library_change) ||
        add_source(agent, ON_POLL, -1, POLL_PERIOD, on_poll) ||
        add_source(agent, ON_HOUSEKEEPING, -1, HOUSEKEEPING, on_housekeeping) ||
        add_source(agent, ON_START_POLL, -1, START_POLL, on_start_poll) ||
        (target && add_source(agent, ON_TARGET_END, agent->recording->target_pidfd, 0, on_target_end)))
        return error_errno(error, "cannot start the event loop");

    int result = agent->recording ? 0 : start_detection(agent, error);
    if (!result)
        result = event_merge_new(agent->loop, agent->services.kernel, &handlers, &agent->event_merge, error);

    /* The scan comes after the rings are open, so that every mapping is seen by one or the other. */
    agent->services.started = clock_now();
    agent->services.command = agent->command.pid;
    if (!result)
        scanner_scan(agent->scanner, 0);
    return result;
}

/* The exit status is 2 for a failure that a wrong flag can cause, and 1 for something that the machine lacks.
 */
static int start(struct agent *agent, struct error *error)
{
    const struct settings *settings = agent->settings;
    struct services *services = &agent->services;
    struct kernel_options options = {
        .scope = scope_of(agent),
        .cgroup = settings->cgroup,
        .method = settings->method,
        .is_basic = settings->has_basic_programs,
        .preallocates = settings->preallocates,
        .skips_sigbus_files = !settings->names_sigbus_files,
        .max_blocks = (uint32_t)settings->max_allocations,
        .overflow_slice = settings->window / OVERFLOW_SLICES,
        .records_launches = settings->launches != LAUNCHES_OFF,
        .records = agent->recording,
    };
    int result;

    if (settings->cgroup &&
        (result = kernel_features_cgroup(settings->cgroup, &(struct bpf_settings){0}, error))) {
        agent->status = EXIT_USAGE;
        return result;
    }
    if ((settings->command && (result = child_command_fork(&agent->command, settings->command, error))) ||
        (result = take_signals(agent, error)))
        return result;
    log_queue_start();
    raise_file_limit();
    recent_xids_init(&services->recent_xids);
    pthread_mutex_init(&services->cores_lock, NULL);
    agent->node_settings = reload_node_settings(settings);
    services->settings = &agent->node_settings;
    services->recorder = agent->recording ? agent->recording->recorder : NULL;
    if ((result = kernel_new(&options, &services->kernel, error)) ||
        (!agent->recording &&
         (result = store_open_for_writing(settings->state_dir, settings->quota, &services->store, error))) ||
        (result = escalation_new(services->kernel, &settings->escalation, &services->escalation, error)) ||
        (result = probe_setup_calibrate(services, settings, &agent->calibration, error)))
        return result;
    if ((result = probe_setup_host_libraries(services, settings, error))) {
        agent->status = EXIT_USAGE;
        return result;
    }
    uint32_t root = agent->recording && agent->recording->target ? agent->recording->target->ids.pid
                                                                 : (uint32_t)agent->command.pid;
    if (root && (result = kernel_add_command(services->kernel, root)))
        return error_set(error, -result, "cannot watch the command: %s", strerror(-result));
    return start_loop(agent, error);
}

static void report_losses(const struct services *services)
{
    uint64_t losses[LOSS_KINDS];

    kernel_read_losses(services->kernel, losses);
    recorder_count_losses(services->recorder,
                          losses[LOSS_RECORD_RING] + losses[LOSS_RANGE_TABLE] + losses[LOSS_CALL_STORAGE] +
                              losses[LOSS_PAGED_OUT],
                          losses[LOSS_SITE_TABLE] + losses[LOSS_SITE_RING]);
}

static void stop(struct agent *agent)
{
    struct services *services = &agent->services;
    uint64_t deadline = clock_now() + STOP_TIMEOUT;

    pacing_pause(services->pacing);
    child_command_abandon(&agent->command);
    if (services->escalation)
        escalation_cancel_all(services->escalation);
    if (agent->event_merge)
        event_merge_drain(agent->event_merge);
    kmsg_drain(agent->kmsg);
    kmsg_free(agent->kmsg);
    control_socket_free(agent->control);
    event_merge_free(agent->event_merge);
    job_checks_free(agent->job_checks);
    for (size_t i = 0; i < SOURCES; i++)
        if (agent->sources[i])
            event_free(agent->sources[i]);
    if (agent->loop)
        event_base_free(agent->loop);
    process_table_free(agent->process_table);
    scanner_free(agent->scanner);
    while (!is_idle(agent)) {
        /* A thread that is stuck in a job's file system still uses the services; the kernel frees them. */
        if (clock_now() > deadline) {
            log_queue_flush(LAST_LINES_TIMEOUT);
            _exit(agent->status);
        }
        clock_sleep(MILLISECOND);
    }
    if (services->recorder && services->kernel)
        report_losses(services);
    escalation_free(services->escalation);
    outputs_free(agent->outputs);
    memory_users_free(services->memory_users);
    correlator_free(services->correlator);
    store_close(services->store);
    pacing_free(services->pacing);
    uprobes_free_all(agent->calibration.trials, COUNT(agent->calibration.trials));
    libraries_free(services->libraries);
    kernel_free(services->kernel);
    reloads_free(agent->reloads);
    close_fd(&agent->signals);
}

int agent_record(const struct settings *settings, struct recording *recording)
{
    struct agent agent = {.settings = settings, .recording = recording, .signals = -1};
    struct error error;

    if (start(&agent, &error)) {
        log_line("%s", error.text);
        agent.status = agent.status ? agent.status : EXIT_FAILURE;
    } else {
        event_base_dispatch(agent.loop);
    }
    stop(&agent);
    log_queue_stop(LAST_LINES_TIMEOUT);
    return agent.status;
}

int agent_run(const struct settings *settings)
{
    /* Each thread that comes and goes would otherwise leave an arena half used. */
    mallopt(M_ARENA_MAX, 1);
    return agent_record(settings, NULL);
}
