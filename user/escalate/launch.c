#include "escalate/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "escalate/prepare.h"
#include "escalate/rights.h"
#include "escalate/rootfs.h"
#include "escalate/shield.h"
#include "escalate/tripwire.h"

#define DEBUGGER_MEMORY (2ULL << 30)
#define DEBUGGER_FILES 4096
#define REAPING_TIME (15 * MILLISECOND)

static int enter_image(struct error *error)
{
    int result = rights_copy_label(LAUNCH_PROC, error);

    if (!result && (setns(LAUNCH_PIDFD, CLONE_NEWNS) || fchdir(LAUNCH_ROOT) || chroot(".")))
        return error_errno(error, "cannot enter the job's file system");
    return result;
}

/* Nothing of this process is in the job's PID namespace yet: only its children will be. */
static int enter(const struct launch *launch, struct filters *filters, struct error *error)
{
    AUTO_MAPPINGS struct mappings mappings = {0};
    bool has_own_users = rights_in_other_user_namespace(LAUNCH_PROC);
    int result;

    mappings_read(&mappings, LAUNCH_PROC);
    if ((result = prepare_thread(launch, mappings_trampoline(&mappings), filters, error)) ||
        (result = launch->from_image ? enter_image(error) : rootfs_enter(launch, &mappings, error)))
        return result;
    if (setns(LAUNCH_PIDFD, CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS))
        return error_errno(error, "cannot enter the job's namespaces");
    if (!launch->from_image && (result = rootfs_ensure_proc(error)))
        return result;
    if (launch->from_image && has_own_users && (result = rights_enter_user_namespace(LAUNCH_PIDFD, error)))
        return result;
    return rights_become(LAUNCH_PROC, launch->from_image, error);
}

static int run_debugger(const struct launch *launch, const struct filters *filters, struct error *error)
{
    /* -nx and auto-load keep it from running any script or libthread_db that the job has planted. */
    char *const arguments[] = {
        (char *)launch->path, "--interpreter=mi", "-nx", "-q", "-iex", "set auto-load off", NULL};
    char *const environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/nonexistent", "LC_ALL=C.UTF-8",
                                 "PYTHONDONTWRITEBYTECODE=1", NULL};
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || shield_install(launch) || filters_install(filters))
        return error_errno(error, "cannot confine it");
    execve(launch->path, arguments, environment);
    return error_errno(error, "cannot run it");
}

/* Reaps the debugger: a container cannot finish dying while a process in it waits to be reaped. */
static int supervise(const struct launch *launch, const struct filters *filters, struct error *error)
{
    sigset_t ends;

    sigemptyset(&ends);
    sigaddset(&ends, SIGTERM);
    sigaddset(&ends, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ends, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    pid_t debugger = fork();

    if (debugger < 0)
        return error_errno(error, "cannot start it");
    if (debugger == 0)
        return run_debugger(launch, filters, error);
    close_range(0, STDERR_FILENO, 0);

    for (uint64_t now; (now = clock_now()) < launch->deadline;) {
        struct timespec left = clock_timespec(launch->deadline - now);

        if (sigtimedwait(&ends, NULL, &left) == SIGTERM)
            break;
        if (waitpid(debugger, NULL, WNOHANG))
            return 0;
    }
    kill(debugger, SIGKILL);
    waitpid(debugger, NULL, 0);
    return 0;
}

static int set_limits(const struct launch *launch)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {{RLIMIT_DATA, DEBUGGER_MEMORY}, {RLIMIT_NOFILE, DEBUGGER_FILES}, {RLIMIT_CORE, 0}};
    struct kill_timer timer = {0};
    struct tripwire wire;
    struct rlimit limit;
    int result;

    /* The wire is left open: when this process ends, so does all that the debugger started. */
    if ((result = child_kill_self_at(&timer, launch->deadline + REAPING_TIME)) ||
        (result = tripwire_new(&wire, -getpid(), SIGKILL)) || (result = tripwire_set_live(&wire, true)))
        return result;
    file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    for (size_t i = 0; i < COUNT(limits); i++) {
        if (getrlimit(limits[i].resource, &limit))
            return -errno;
        limit.rlim_cur = limit.rlim_max = limit.rlim_max < limits[i].most ? limit.rlim_max : limits[i].most;
        if (setrlimit(limits[i].resource, &limit))
            return -errno;
    }
    return 0;
}

int launch_main(const char *argument)
{
    struct filters filters = {0};
    struct launch launch;
    struct error error;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "faultline-debug");
    close(LAUNCH_FDS); /* the copy of the program that this runs from */
    if (pread(LAUNCH_REQUEST, &launch, sizeof(launch), 0) != sizeof(launch))
        return 1;

    int result = set_limits(&launch);

    if (result)
        error_format(&error, "cannot set its limits: %s", strerror(-result));
    else
        result = enter(&launch, &filters, &error);
    close_range(LAUNCH_REQUEST, LAUNCH_ROOT, 0);
    if (!result)
        result = supervise(&launch, &filters, &error);
    if (result)
        dprintf(STDERR_FILENO, "%s\n", error.text);
    return result ? 1 : 0;
}
