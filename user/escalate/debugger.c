#include "escalate/debugger.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "escalate/launch.h"

#define DETACH_TIME (100 * MILLISECOND)

struct session {
    struct child launcher;
    struct capture capture;
};

/* A process in the job's PID namespace must not offer the job a handle on the agent's own file. */
static int sealed_copy_of_program(void)
{
    AUTO_FD int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO_FD int copy = memfd_create("faultline", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ssize_t sent = -1;

    while (program >= 0 && copy >= 0 && (sent = sendfile(copy, program, NULL, 1 << 30)) > 0)
        continue;
    if (sent < 0 || fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE))
        return -errno;
    return take_fd(&copy);
}

static int write_request(const struct debugger_job *job, const struct candidate *candidate, bool may_write)
{
    AUTO_FD int request = memfd_create("launch", MFD_CLOEXEC);
    struct launch launch = {
        .deadline = job->deadline,
        .faulting_tid = job->faulting_tid,
        .lowest_tid = job->target->who.ns_pid,
        .highest_tid = job->target->who.ns_pid,
        .from_image = candidate->from_image,
        .may_write = may_write,

    };

    TEXT_COPY(launch.path, candidate->path);
    for (size_t i = 0; i < job->threads->count; i++) {
        uint32_t tid = job->threads->items[i].ns_tid;

        launch.lowest_tid = tid < launch.lowest_tid ? tid : launch.lowest_tid;
        launch.highest_tid = tid > launch.highest_tid ? tid : launch.highest_tid;
    }
    return request < 0 || file_write(request, &launch, sizeof(launch)) ? -errno : take_fd(&request);
}

static int start_launcher(const struct debugger_job *job, int request, int socket, struct child *launcher)
{
    const struct target *target = job->target;
    AUTO_FD int program = sealed_copy_of_program();
    struct tripwire wire = TRIPWIRE_NONE;
    int result = program < 0 ? program : tripwire_new(&wire, (pid_t)target->who.pid, SIGCONT);
    struct child_options options = {
        .helper = LAUNCH_HELPER,
        .fds = {socket, socket, socket, request, target->pidfd, target->proc, target->root, wire.ends[0],
                wire.ends[1]},
        .fd_count = LAUNCH_FDS,
        .executable = program,
    };

    if (!result && !target_is_alive(target))
        result = -ESRCH;
    if (!result && job->guard)
        result = guard_share_wire(job->guard, target->who.pid, job->ticket, &wire);
    if (!result)
        result = child_start(&options, launcher);
    tripwire_close(&wire);
    return result;
}

static int session_start(struct session *session, const struct debugger_job *job,
                         const struct candidate *candidate, bool may_write, struct error *error)
{
    int ends[2];

    *session = (struct session){.capture = {.target = job->target,
                                            .from_image = candidate->from_image,
                                            .wrap_up = job->deadline - DETACH_TIME}};
    for (size_t i = 0; i < job->threads->count; i++)
        if (job->threads->items[i].tid == job->faulting_tid)
            session->capture.faulting_ns_tid = job->threads->items[i].ns_tid;
    reading_list_make(&session->capture.reading_list, job->target, may_write ? NULL : job->stacks);

    AUTO_FD int request = write_request(job, candidate, may_write);
    if (request < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_errno(error, "cannot start it");
    session->capture.mi = mi_new(ends[0], job->deadline, job->cancel);

    int result = session->capture.mi ? start_launcher(job, request, ends[1], &session->launcher) : -ENOMEM;

    close(ends[1]);
    return result ? error_set(error, -result, "cannot start it: %s", strerror(-result)) : 0;
}

/* The debugger has detached or is beyond it, and a large one takes long to exit by itself. */
static void session_end(struct session *session)
{
    if (session->launcher.pid)
        kill(session->launcher.pid, SIGTERM);
    child_finish(&session->launcher, clock_now() + DETACH_TIME);
    mi_free(session->capture.mi);
}

static int take_host_side(const struct debugger_job *job, const struct candidate *candidate,
                          struct debugger_report *report, struct error *error)
{
    struct session session;
    int result = session_start(&session, job, candidate, false, error);

    if (!result)
        result = mi_command(session.capture.mi, NULL, error, "-gdb-version");
    if (!result)
        choose_read_banner(mi_console(session.capture.mi), &report->version);
    if (!result && candidate->needs_recent_cuda && !choose_is_recent_cuda(&report->version))
        result = error_set(error, ENOTSUP, "not cuda-gdb 12.6 or later");
    if (!result)
        result = capture_host(&session.capture, &report->threads, error);
    session_end(&session);
    if (job->stacks)
        stacks_mend(&report->threads, job->stacks);
    return result;
}

/* A second run, because this one lets the process move, and may cost it its life. */
static int take_device_side(const struct debugger_job *job, const struct candidate *candidate,
                            struct debugger_report *report, struct error *error)
{
    struct session session;

    if (!report->version.is_cuda)
        return error_set(error, ENOTSUP, "it needs cuda-gdb");

    int result = session_start(&session, job, candidate, true, error);

    if (!result)
        result = capture_device(&session.capture, &report->device_state, error);
    session_end(&session);
    return result;
}

static void add_reason(struct error *reasons, const char *subject, const struct error *error)
{
    error_format(reasons, "%s%s%s: %s", reasons->text, *reasons->text ? "; " : "", subject, error->text);
}

void debugger_run(const struct debugger_options *options, const struct debugger_job *job,
                  struct debugger_report *report)
{
    struct candidates candidates;
    struct error reasons = {""};
    struct error error;

    choose_debuggers(options->named, options->allow_image ? job->target->root : -1, &candidates);
    report->status = DEBUGGER_SKIPPED;
    if (!candidates.count)
        error_format(&reasons,
                     "no debugger found: install cuda-gdb or gdb beside the agent, or give --debugger");
    for (const struct candidate *candidate = candidates.items;
         candidate < candidates.items + candidates.count; candidate++) {
        debugger_report_clear(report);
        TEXT_COPY(report->path, candidate->path);
        report->from_image = candidate->from_image;

        int result = take_host_side(job, candidate, report, &error);
        bool is_late = result == -ETIMEDOUT || result == -ETIME || (result && clock_now() >= job->deadline);

        report->status = !result              ? DEBUGGER_CAPTURED
                         : is_late            ? DEBUGGER_TIMEOUT
                         : result == -ENOTSUP ? DEBUGGER_SKIPPED
                                              : DEBUGGER_FAILED;
        if (result)
            add_reason(&reasons, candidate->path, &error);
        else if (options->device_attach && take_device_side(job, candidate, report, &error))
            add_reason(&reasons, "the device attach failed", &error);
        if (!result || is_late || result == -ECANCELED || !target_is_alive(job->target))
            break;
    }
    report->reason = reasons;
}
