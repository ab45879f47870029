#include "attach/watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "attach/documents.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "incident/catch.h"
#include "report/filing.h"

#define FOR_EVER (10 * 365 * 24 * 60 * MINUTE)
#define MOST_PAUSE (5 * MINUTE)
#define MAX_OUTCOME (256 << 20)
#define ATTACHED '+'
#define NOT_ATTACHED '-'

struct watcher {
    struct ledger *ledger;
    const struct settings *settings;
    struct quarry *quarry;
    int pipe;
    char dump_file[PATH_MAX];
};

static void say_attached(void *context)
{
    struct watcher *watcher = context;

    watcher->quarry->is_attached = true;
    file_write(watcher->pipe, &(char){ATTACHED}, 1);
}

static void write_dump(struct watcher *watcher, const char *transcript)
{
    file_make_parents(AT_FDCWD, watcher->dump_file, 0700);
    AUTO_FD int file = open(watcher->dump_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0 || file_write(file, transcript, strlen(transcript)))
        ledger_add(watcher->ledger, watcher->quarry->pid, "dump_read", SEVERITY_ERROR, NULL,
                   "cannot write %s: %s", watcher->dump_file, strerror(errno));
}

static cJSON *store_catch(struct watcher *watcher, struct catch *catch)
{
    const struct target *target = &watcher->quarry->target;
    struct incident *incident = incident_new();
    struct casualty *casualty = incident ? calloc(1, sizeof(*casualty)) : NULL;
    AUTO_FREE char *document = NULL;
    struct store *store = NULL;
    struct verdict verdict;
    struct error error;

    if (casualty) {
        *casualty = (struct casualty){
            .kind = FINDING_SNAPSHOT, .time = catch->time, .who = target->who, .identity = target->identity};
        history_note(&casualty->history, catch->time, "captured by faultline attach");
        casualty_take_catch(casualty, catch);
        incident_add(incident, casualty);
        if (store_open_for_writing(watcher->settings->state_dir, watcher->settings->quota, &store, &error))
            ledger_add(watcher->ledger, target->who.pid, "store", SEVERITY_WARN, NULL, "%s", error.text);
        document = filing_store(store, incident, false, &verdict);
    }
    store_close(store);
    incident_free(incident);
    return cJSON_Parse(document);
}

static void judge_debugger(struct watcher *watcher, const struct catch *catch)
{
    struct ledger *ledger = watcher->ledger;
    uint32_t pid = watcher->quarry->pid;
    const char *reason = catch->report.reason.text;
    struct threads threads = {0};

    if (catch->was_cancelled)
        ledger_add(ledger, pid, "cuda_gdb", SEVERITY_WARN, NULL, "interrupted");
    else if (catch->report.status != DEBUGGER_CAPTURED)
        ledger_add(ledger, pid, "cuda_gdb", SEVERITY_ERROR, "see dump.log", "%s: %s",
                   watcher->quarry->is_attached ? "the debugger failed" : "the attach failed", reason);
    else if (*reason)
        ledger_add(ledger, pid, "cuda_gdb", SEVERITY_WARN, "see dump.log", "%s", reason);
    else
        ledger_add(ledger, pid, "cuda_gdb", SEVERITY_OK, NULL, "%s",
                   catch->has_exited ? "the process has ended"
                   : catch->kind     ? "captured and detached"
                                     : "the time is up; detached");
    if (!threads_read(&watcher->quarry->target, &threads) && threads.items->tracer &&
        watcher->quarry->is_attached)
        ledger_add(ledger, pid, "detach", SEVERITY_WARN, "end that process", "it is still traced, by pid %u",
                   threads.items->tracer);
    threads_free(&threads);
}

static void judge_catch(struct watcher *watcher, enum catch_kind kind, bool has_watched,
                        const cJSON *incident)
{
    static const char where[] =
        "see the report's exception, location and cpu_backtrace, or run `faultline why`";
    struct ledger *ledger = watcher->ledger;
    uint32_t pid = watcher->quarry->pid;

    if (kind == CATCH_EXCEPTION)
        ledger_add(ledger, pid, "cuda_exception", SEVERITY_ERROR, where, "%s",
                   json_text(incident, "summary"));
    else if (has_watched)
        ledger_add(ledger, pid, "cuda_exception", SEVERITY_OK, NULL, "no device exception was seen");
    if (kind == CATCH_SIGNAL)
        ledger_add(ledger, pid, "host_signal", SEVERITY_ERROR, where, "%s", json_text(incident, "summary"));
    if (kind && ledger->options->no_parse)
        ledger_add(ledger, pid, "parse_warn", SEVERITY_WARN, NULL, NOT_PARSED);
}

static cJSON *watch(struct watcher *watcher, int cancel)
{
    const struct attach_options *options = watcher->ledger->options;
    struct quarry *quarry = watcher->quarry;
    struct target *target = &quarry->target;
    uint64_t until = clock_now() + (options->timeout ? options->timeout : FOR_EVER);
    struct stakeout stakeout = {
        .until = options->now ? 0 : until,
        .most_pause = options->now && options->timeout ? options->timeout : MOST_PAUSE,
        .on_attached = say_attached,
        .context = watcher,
    };
    cJSON *outcome = cJSON_CreateObject();
    struct catch catch;

    interpreter_find(&target->python, &target->mappings, target->identity.executable, target->proc,
                     target->root);
    stakeout_run(&stakeout,
                 (struct debugger_job){.target = target, .threads = &quarry->threads, .cancel = cancel},
                 &quarry->debugger, &catch);
    if (!quarry->is_attached)
        file_write(watcher->pipe, &(char){NOT_ATTACHED}, 1);
    if (options->keep_logs)
        write_dump(watcher, catch.transcript ? catch.transcript : "");
    judge_debugger(watcher, &catch);

    bool has_watched = catch.report.status == DEBUGGER_CAPTURED || catch.was_cancelled;
    cJSON *incident = catch.kind ? store_catch(watcher, &catch) : NULL;
    judge_catch(watcher, catch.kind, has_watched, incident);
    cJSON_AddItemToObject(outcome, "report", document_of_report(options, watcher->dump_file, incident));
    cJSON_AddItemToObject(outcome, "incident", incident);
    json_add_text(outcome, "error", has_watched ? NULL : catch.report.reason.text);
    json_add_integer(outcome, "gdb_rc",
                     catch.was_cancelled              ? 130
                     : !has_watched                   ? 1
                     : catch.kind || catch.has_exited ? 0
                                                      : 124);
    catch_clear(&catch);
    return outcome;
}

static void leave_terminal(void)
{
    AUTO_FD int nothing = open("/dev/null", O_RDWR);

    setsid();
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
}

static __attribute__((noreturn)) void be_watcher(struct watcher *watcher, int cancel)
{
    struct ledger *ledger = watcher->ledger;

    if (!ledger->options->foreground)
        leave_terminal();
    ledger->is_quiet = true;
    ledger->results = cJSON_CreateArray();

    cJSON *outcome = watch(watcher, cancel);
    if (!ledger->options->foreground)
        document_append_to_ilog(ledger, watcher->quarry->pid, outcome);
    cJSON_AddItemToObject(outcome, "results", ledger->results);
    char *text = cJSON_PrintUnformatted(outcome);
    _exit(!text || file_write(watcher->pipe, text, strlen(text)));
}

/* Each process reads its own signals from the same descriptor. */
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

static void start(struct ledger *ledger, const struct settings *settings, struct quarry *quarry, int signals)
{
    struct watcher watcher = {ledger, settings, quarry, -1, ""};
    int ends[2] = {-1, -1};
    char now[32];

    snprintf(watcher.dump_file, sizeof(watcher.dump_file), "%s/cuda_debug_%u_%s/dump.log", ledger->directory,
             quarry->pid, local_time(now, sizeof(now), TIME_COMPACT));
    if (ledger->options->keep_logs)
        ledger_inform(ledger, "pid %u: the debugger's output goes to %s", quarry->pid, watcher.dump_file);
    quarry->watcher = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    watcher.pipe = ends[1];
    if (quarry->watcher == 0) {
        close(ends[0]);
        if (ledger->options->foreground)
            prctl(PR_SET_PDEATHSIG, SIGTERM);
        be_watcher(&watcher, signals);
    }
    if (quarry->watcher < 0)
        ledger_add(ledger, quarry->pid, "fork", SEVERITY_ERROR, NULL, "cannot start its watcher: %s",
                   strerror(errno));
    close_fd(&ends[1]);
    quarry->pipe = ends[0];
}

/* Passes a signal on to every watcher while it waits for this one to speak. */
static void await_word(const struct quarry *quarry, const struct quarry *all, size_t count, int signals)
{
    struct pollfd sources[] = {{.fd = quarry->pipe, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    struct signalfd_siginfo signal;

    while (poll(sources, COUNT(sources), -1) <= 0 || !sources[0].revents)
        if (read(signals, &signal, sizeof(signal)) == sizeof(signal))
            for (size_t i = 0; i < count; i++)
                if (all[i].watcher > 0)
                    kill(all[i].watcher, SIGTERM);
}

static void collect(struct ledger *ledger, struct quarry *quarry)
{
    AUTO_BUFFER struct buffer text = {0};
    const cJSON *result;

    file_read_fd(quarry->pipe, MAX_OUTCOME, 0, &text);
    waitpid(quarry->watcher, NULL, 0);
    quarry->watcher = 0;
    quarry->outcome = cJSON_Parse(text.data);
    cJSON_ArrayForEach (result, json_member(quarry->outcome, "results"))
        ledger_adopt(ledger, result);
    if (!quarry->outcome)
        ledger_add(ledger, quarry->pid, "phase2", SEVERITY_ERROR, NULL, "its watcher died");
}

void watchers_run(struct ledger *ledger, const struct settings *settings, struct quarry *quarries,
                  size_t count)
{
    AUTO_FD int signals = take_signals();
    char word;

    for (size_t i = 0; i < count; i++)
        if (quarries[i].has_passed)
            start(ledger, settings, &quarries[i], signals);
    for (struct quarry *quarry = quarries; quarry < quarries + count; quarry++) {
        if (quarry->watcher <= 0)
            continue;
        await_word(quarry, quarries, count, signals);
        quarry->is_attached = read(quarry->pipe, &word, 1) == 1 && word == ATTACHED;
        if (quarry->is_attached)
            ledger_inform(ledger, "pid %u: attached; watcher %d detaches on SIGTERM", quarry->pid,
                          quarry->watcher);
    }
    for (struct quarry *quarry = quarries; quarry < quarries + count; quarry++) {
        if (quarry->watcher <= 0 || (quarry->is_attached && !ledger->options->foreground))
            continue;
        await_word(quarry, quarries, count, signals);
        collect(ledger, quarry);
    }
}
