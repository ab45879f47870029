#include "escalate/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/helper.h"
#include "base/system_calls.h"
#include "base/text.h"
#include "escalate/leave_trampoline.h"
#include "escalate/resume_pipe.h"
#include "escalate/sandbox_credentials.h"
#include "escalate/sandbox_rootfs.h"
#include "escalate/sandbox_seccomp.h"

#define DEBUGGER_MEMORY (2ULL << 30)
#define DEBUGGER_FILES 4096
#define NOBODY 65534
#define REAPING_TIME (15 * MILLISECOND)

static sigset_t awaited_signals(void)
{
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGCHLD);
    return awaited;
}

/* Reaps the debugger: a container cannot finish dying while a process in it waits to be reaped. */
static int await_debugger(const struct sandbox_request *request, pid_t debugger)
{
    uint64_t deadline = request->deadline;
    sigset_t awaited = awaited_signals();

    sys_close_range(0, STDERR_FILENO, 0);
    for (uint64_t now; (now = clock_now()) < deadline;) {
        struct timespec left = clock_timespec(deadline - now);
        if (sigtimedwait(&awaited, NULL, &left) == SIGTERM) {
            if (request->mode != SANDBOX_DEVICE)
                break;
            /* SIGTERM first: a debugger that is killed leaves its breakpoints in the target. */
            kill(debugger, SIGTERM);
            deadline = clock_now() + SANDBOX_GRACE < deadline ? clock_now() + SANDBOX_GRACE : deadline;
        }
        if (waitpid(debugger, NULL, WNOHANG))
            return 0;
    }
    kill(debugger, SIGKILL);
    waitpid(debugger, NULL, 0);
    return 0;
}

static int enter_image(struct error *error)
{
    int result = sandbox_credentials_copy_label(SANDBOX_PROC, error);

    if (!result && (setns(SANDBOX_PIDFD, CLONE_NEWNS) || fchdir(SANDBOX_ROOT) || chroot(".")))
        return error_errno(error, "cannot enter the job's file system");
    return result;
}

/* Nothing of this process is in the job's PID namespace yet: only its children will be. */
static int enter(const struct sandbox_request *request, struct filters *filters, struct error *error)
{
    AUTO_MAPPINGS struct mappings mappings = {0};
    bool has_own_users = sandbox_credentials_in_other_user_namespace(SANDBOX_PROC);
    int result;

    mappings_read(&mappings, SANDBOX_PROC);
    if ((result = leave_trampoline(request, mappings_trampoline(&mappings), filters, error)) ||
        (result = request->from_image ? enter_image(error) : sandbox_rootfs_enter(request, &mappings, error)))
        return result;
    if (setns(SANDBOX_PIDFD, CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS))
        return error_errno(error, "cannot enter the job's namespaces");
    if (!request->from_image && (result = sandbox_rootfs_ensure_proc(error)))
        return result;
    if (request->from_image && has_own_users &&
        (result = sandbox_credentials_enter_user_namespace(SANDBOX_PIDFD, error)))
        return result;
    return sandbox_credentials_become(SANDBOX_PROC, request->from_image, error);
}

/* Confines a debugger that has no target. A core file comes from a job, so it is not trusted either. Under
 * root the debugger runs as the file's owner, with no capability, in new namespaces. Under any other user it
 * runs with that user's rights. */
static int isolate(const struct sandbox_request *request, struct error *error)
{
    struct stat file = {.st_uid = NOBODY, .st_gid = NOBODY};
    int result;

    if (geteuid() != 0 || unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC))
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (request->mode == SANDBOX_CORE)
        fstat(SANDBOX_ROOT, &file);
    if ((result = sandbox_rootfs_enter(request, &(struct mappings){0}, error)))
        return result;
    /* The first child is the new PID namespace's init, which must live as long as the debugger. */
    pid_t debugger = unshare(CLONE_NEWPID) ? -1 : fork();
    if (debugger < 0)
        return error_errno(error, "cannot start it");
    if (debugger > 0)
        _exit(await_debugger(request, debugger));
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "subset=pid"))
        return error_errno(error, "cannot mount its /proc");
    return sandbox_credentials_drop_to(file.st_uid, file.st_gid, error);
}

static int run_debugger(const struct sandbox_request *request, const struct filters *filters,
                        struct error *error)
{
    char search_path[PATH_MAX + 64];
    /* -nx and auto-load keep it from running any script or libthread_db that the job has planted. */
    char *const arguments[] = {
        (char *)request->path, "--interpreter=mi", "-nx", "-q", "-iex", "set auto-load off", NULL};
    char *const version_arguments[] = {(char *)request->path, "--version", NULL};
    char temporary[sizeof(request->temporary_folder) + 8];
    bool has_temporary = *request->temporary_folder && access(request->temporary_folder, W_OK) == 0;
    char *const environment[] = {search_path,
                                 "HOME=/nonexistent",
                                 "LC_ALL=C.UTF-8",
                                 "PYTHONDONTWRITEBYTECODE=1",
                                 has_temporary ? temporary : NULL,
                                 NULL};
    sigset_t none;

    snprintf(temporary, sizeof(temporary), "TMPDIR=%s", request->temporary_folder);
    /* cuda-gdb runs the disassembler that lies beside it. */
    snprintf(search_path, sizeof(search_path), "PATH=%.*s:/usr/local/bin:/usr/bin:/bin",
             (int)(text_basename(request->path) - request->path), request->path);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || sandbox_seccomp_install(request) || filters_install(filters))
        return error_errno(error, "cannot confine it");
    execve(request->path, request->mode == SANDBOX_VERSION ? version_arguments : arguments, environment);
    return error_errno(error, "cannot run it");
}

static int supervise(const struct sandbox_request *request, const struct filters *filters,
                     struct error *error)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    pid_t debugger = fork();

    if (debugger < 0)
        return error_errno(error, "cannot start it");
    return debugger ? await_debugger(request, debugger) : run_debugger(request, filters, error);
}

static int set_limits(const struct sandbox_request *request)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {{RLIMIT_DATA, DEBUGGER_MEMORY}, {RLIMIT_NOFILE, DEBUGGER_FILES}, {RLIMIT_CORE, 0}};
    struct kill_timer timer = {0};
    struct resume_pipe resume_pipe;
    struct rlimit limit;
    int result;

    /* The pipe stays open, so that when this process ends, the kernel kills all that the debugger started. */
    if ((result = helper_kill_self_at(&timer, request->deadline + REAPING_TIME)) ||
        (result = resume_pipe_new(&resume_pipe, -getpid(), SIGKILL)) ||
        (result = resume_pipe_set_live(&resume_pipe, true)))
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

int sandbox_main(const char *argument)
{
    struct filters filters = {0};
    struct sandbox_request request;
    struct error error;
    sigset_t awaited = awaited_signals();

    sigprocmask(SIG_BLOCK, &awaited, NULL);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "faultline-debug");
    close(SANDBOX_FDS); /* the copy of the program that this runs from */
    if (pread(SANDBOX_REQUEST, &request, sizeof(request), 0) != sizeof(request))
        return 1;

    int result = set_limits(&request);

    if (result)
        error_format(&error, "cannot set its limits: %s", strerror(-result));
    else
        result = request.has_target ? enter(&request, &filters, &error) : isolate(&request, &error);
    if (request.mode == SANDBOX_CORE)
        dup2(SANDBOX_ROOT, SANDBOX_REQUEST);
    sys_close_range(SANDBOX_REQUEST + (request.mode == SANDBOX_CORE), SANDBOX_ROOT, 0);
    if (!result)
        result = supervise(&request, &filters, &error);
    if (result)
        dprintf(STDERR_FILENO, "%s\n", error.text);
    return result ? 1 : 0;
}
