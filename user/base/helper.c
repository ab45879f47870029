#include "base/helper.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/system_calls.h"

#define NOBODY 65534
#define FD_COUNT_VARIABLE "FAULTLINE_HELPER_FDS"

/* Arranges for source to become that number in the helper. It is first copied above every number that is
 * being assigned, so that no assignment overwrites the source of another. */
static int assign(posix_spawn_file_actions_t *actions, int source, int number, int *copy)
{
    if (source < 0)
        return -posix_spawn_file_actions_addopen(actions, number, "/dev/null", O_RDWR, 0);
    *copy = fcntl(source, F_DUPFD_CLOEXEC, HELPER_MAX_FDS + 1);
    return *copy < 0 ? -errno : -posix_spawn_file_actions_adddup2(actions, *copy, number);
}

static int spawn(const char *path, const struct helper_options *options, posix_spawn_file_actions_t *actions,
                 int fd_count, pid_t *pid)
{
    char *const arguments[] = {"faultline", (char *)options->helper, (char *)options->argument, NULL};
    char kept[sizeof(FD_COUNT_VARIABLE) + 16];
    /* Only LD_LIBRARY_PATH is passed on, because this program may not start without it. */
    char *const environment[] = {
        kept, getenv("LD_LIBRARY_PATH") ? getenv("LD_LIBRARY_PATH") - strlen("LD_LIBRARY_PATH=") : NULL,
        NULL};
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;

    snprintf(kept, sizeof(kept), FD_COUNT_VARIABLE "=%d", fd_count);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int result = posix_spawn(pid, path, actions, &attributes, arguments, environment);

    posix_spawnattr_destroy(&attributes);
    return -result;
}

int helper_start(const struct helper_options *options, struct helper *helper)
{
    posix_spawn_file_actions_t actions;
    int copies[HELPER_MAX_FDS + 1];
    char path[32] = "/proc/self/exe";
    int count = (int)options->fd_count;
    int result = 0;

    *helper = (struct helper){.pidfd = -1};
    for (size_t i = 0; i < COUNT(copies); i++)
        copies[i] = -1;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < count && !result; i++)
        result = assign(&actions, options->fds[i], i, &copies[i]);
    if (!result && options->executable > 0) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", count);
        result = assign(&actions, options->executable, count, &copies[count]);
        count++;
    }
    if (!result)
        result = spawn(path, options, &actions, count, &helper->pid);
    posix_spawn_file_actions_destroy(&actions);
    for (size_t i = 0; i < COUNT(copies); i++)
        close_fd(&copies[i]);
    if (result)
        return result;

    helper->pidfd = sys_pidfd_open(helper->pid, 0);
    if (helper->pidfd >= 0 || errno == ENOSYS)
        return 0;
    result = -errno;
    kill(helper->pid, SIGKILL);
    waitpid(helper->pid, NULL, 0);
    helper->pid = 0;
    return result;
}

void helper_close_inherited(void)
{
    const char *count = getenv(FD_COUNT_VARIABLE);
    unsigned first = count ? (unsigned)strtoul(count, NULL, 10) : 0;

    if (!first || sys_close_range(first, ~0U, 0) == 0)
        return;

    /* Linux has close_range() from 5.9 on, and files are decoded on older kernels too. */
    DIR *list = opendir("/proc/self/fd");

    for (struct dirent *entry; list && (entry = readdir(list));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= (int)first && fd != dirfd(list))
            close(fd);
    }
    if (list)
        closedir(list);
}

/* Linux has pidfds from 5.3 on. */
static int has_ended_without_pidfd(pid_t pid, uint64_t deadline)
{
    siginfo_t end = {0};

    while (!waitid(P_PID, pid, &end, WEXITED | WNOHANG | WNOWAIT) && !end.si_pid && clock_now() < deadline)
        clock_sleep(MILLISECOND);
    return end.si_pid != 0;
}

static int has_ended_by(const struct helper *helper, uint64_t deadline)
{
    struct pollfd end = {.fd = helper->pidfd, .events = POLLIN};

    if (helper->pidfd < 0)
        return has_ended_without_pidfd(helper->pid, deadline);
    return TEMP_FAILURE_RETRY(poll(&end, 1, clock_poll_timeout(deadline))) > 0;
}

int helper_finish(struct helper *helper, uint64_t deadline)
{
    int status = 0;

    if (!helper->pid)
        return -ECHILD;

    int in_time = has_ended_by(helper, deadline);

    /* A helper that is stuck in a file system may never die, so it is waited for only a second. */
    if (!in_time) {
        kill(-helper->pid, SIGKILL);
        has_ended_by(helper, clock_now() + SECOND);
    }
    waitpid(helper->pid, &status, WNOHANG);
    close_fd(&helper->pidfd);
    helper->pid = 0;
    return in_time ? status : -ETIMEDOUT;
}

int helper_run(const struct helper_options *options, uint64_t deadline, size_t cap, struct buffer *output)
{
    struct helper_options piped = *options;
    struct helper helper;
    int ends[2];

    *output = (struct buffer){0};
    if (pipe2(ends, O_CLOEXEC))
        return -errno;

    AUTO_FD int reader = ends[0];

    piped.fds[STDOUT_FILENO] = ends[1];

    int result = helper_start(&piped, &helper);

    close(ends[1]);
    if (result)
        return result;
    result = file_read_fd(reader, cap, deadline, output);

    int status = helper_finish(&helper, result ? 0 : deadline);

    return result ? result : status;
}

static int allow_only_computing(void)
{
    static const int allowed[] = {
        SCMP_SYS(read),      SCMP_SYS(pread64),      SCMP_SYS(write),   SCMP_SYS(lseek),
        SCMP_SYS(close),     SCMP_SYS(fstat),        SCMP_SYS(munmap),  SCMP_SYS(mremap),
        SCMP_SYS(mprotect),  SCMP_SYS(brk),          SCMP_SYS(madvise), SCMP_SYS(futex),
        SCMP_SYS(getrandom), SCMP_SYS(rt_sigreturn), SCMP_SYS(exit),    SCMP_SYS(exit_group),
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EACCES));
    int result = filter ? 0 : -ENOMEM;

    for (size_t i = 0; i < COUNT(allowed) && !result; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    /* newfstatat is glibc's fstat(), and fcntl is libelf's check that a descriptor is open. */
    if (!result)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1,
                                  SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0));
    if (!result)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0));
    /* Files cannot be mapped, because a whole file would count against the memory cap. libelf then reads only
     * what it needs. */
    if (!result)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                                  SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS, MAP_ANONYMOUS));
    if (!result)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

int helper_confine(uint64_t memory)
{
    struct rlimit data = {memory, memory};
    struct rlimit nothing = {0, 0};

    file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (setrlimit(RLIMIT_DATA, &data) || setrlimit(RLIMIT_CORE, &nothing) ||
        setrlimit(RLIMIT_FSIZE, &nothing))
        return -errno;
    if (geteuid() == 0 &&
        (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) || setresuid(NOBODY, NOBODY, NOBODY)))
        return -errno;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL))
        return -errno;
    return allow_only_computing();
}

int helper_kill_self_at(struct kill_timer *timer, uint64_t deadline)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = clock_timespec(deadline)};

    if (!timer->created && timer_create(CLOCK_MONOTONIC, &event, &timer->timer))
        return -errno;
    timer->created = 1;
    return timer_settime(timer->timer, TIMER_ABSTIME, &when, NULL) ? -errno : 0;
}
