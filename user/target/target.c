#include "target/target.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/system_calls.h"
#include "target/environment.h"

#define STATE_FIELD 3
#define START_TIME_FIELD 22

void target_init(struct target *target, const struct process_ids *ids)
{
    *target = (struct target){.ids = *ids, .proc = -1, .root = -1, .mount_namespace = -1};
}

static void close_root(struct target *target)
{
    if (target->shared_root) {
        shared_root_release(target->shared_root);
        target->shared_root = NULL;
        target->root = target->mount_namespace = -1;
    }
    close_fd(&target->root);
    close_fd(&target->mount_namespace);
}

void target_close(struct target *target)
{
    mappings_free(&target->mappings);
    close_fd(&target->proc);
    close_root(target);
}

/* A field of /proc/PID/stat, counted from 1, after the name. It points into the buffer. */
static const char *stat_field(int proc, int wanted, struct buffer *status)
{
    /* The second field is the name, which may hold anything. */
    const char *field = file_read(proc, "stat", 4096, status) ? NULL : strrchr(status->data, ')');

    for (int number = 2; field && number < wanted; number++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : NULL;
}

static bool was_born_at(int proc, uint64_t boottime)
{
    AUTO_BUFFER struct buffer status = {0};
    const char *ticks = stat_field(proc, START_TIME_FIELD, &status);

    return ticks && strtoull(ticks, NULL, 10) == boottime / (SECOND / sysconf(_SC_CLK_TCK));
}

bool target_is_stopped(const struct target *target)
{
    AUTO_BUFFER struct buffer status = {0};
    const char *state = stat_field(target->proc, STATE_FIELD, &status);

    return state && *state == 'T';
}

static bool is_in_mask(const struct target *target, const char *name, int signal)
{
    AUTO_BUFFER struct buffer status = {0};
    const char *line = file_read(target->proc, "status", 1 << 20, &status) ? NULL : strstr(status.data, name);

    return line && strtoull(line + strlen(name), NULL, 16) >> (signal - 1) & 1;
}

bool target_handles(const struct target *target, int signal)
{
    return is_in_mask(target, "\nSigCgt:", signal);
}

bool target_is_killed(const struct target *target)
{
    return !target_is_alive(target) || is_in_mask(target, "\nShdPnd:", SIGKILL);
}

static int open_handles(struct target *target)
{
    AUTO_FD int proc = file_open_process(target->ids.pid);
    AUTO_FD int mount_namespace = openat(proc, "ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_FD int root = openat(proc, "root", O_PATH | O_CLOEXEC);

    if (root < 0 || !was_born_at(proc, target->ids.born_boottime_ns))
        return -ESRCH;
    close_root(target);
    target->proc = take_fd(&proc);
    target->root = take_fd(&root);
    target->mount_namespace = take_fd(&mount_namespace);
    return 0;
}

void target_read_environment(struct target *target, struct buffer *environment)
{
    if (!target->environ_address)
        target->environ_address = environment_locate(&target->mappings, target->proc, target->root);
    if (!environment_read_live(target->proc, target->environ_address, environment))
        environment_read_initial(target->proc, environment);
}

void target_read_identity(struct target *target)
{
    AUTO_BUFFER struct buffer environment = {0};
    struct identity fresh;

    target->environ_address = 0;
    if (!environment_read_initial(target->proc, &environment))
        target_read_environment(target, &environment);
    identity_read(&fresh, target->proc, &target->ids, &environment);
    /* A dying process has no environment to read, so keep the identity that it inherited. */
    if (*fresh.executable || !target->identity.workload)
        target->identity = fresh;
}

int target_open(struct target *target)
{
    struct stat ours;

    if (open_handles(target) == 0) {
        mappings_read(&target->mappings, target->proc);
        target_read_identity(target);
        return 0;
    }
    if (!target->identity.workload)
        identity_read(&target->identity, -1, &target->ids, &(struct buffer){0});
    if (target->root < 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
        ours.st_ino == target->ids.mount_namespace)
        target->root = open("/", O_PATH | O_CLOEXEC);
    return -ESRCH;
}

int target_open_pid(struct target *target, uint32_t pid)
{
    AUTO_BUFFER struct buffer stat = {0};
    AUTO_BUFFER struct buffer status = {0};
    AUTO_FD int proc = file_open_process(pid);
    const char *ticks = stat_field(proc, START_TIME_FIELD, &stat);
    const char *name = ticks ? strchr(stat.data, '(') : NULL;
    if (!name || file_read(proc, "status", 1 << 20, &status))
        return -ESRCH;

    struct process_ids ids = {
        .born_boottime_ns = strtoull(ticks, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)),
        .pid = pid,
        .ns_pid = status_last_number(status.data, "NSpid"),
        .uid = status_last_number(status.data, "Uid"),
    };
    snprintf(ids.comm, sizeof(ids.comm), "%.*s", (int)(strrchr(name, ')') - name - 1), name + 1);
    target_init(target, &ids);
    return target_open(target);
}

uint32_t status_last_number(const char *status, const char *name)
{
    char heading[32];

    snprintf(heading, sizeof(heading), "\n%s:", name);
    const char *line = strstr(status, heading);
    const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return last ? strtoul(last, NULL, 10) : 0;
}

void target_share_root(struct target *target, struct shared_roots *roots)
{
    if (!target->shared_root)
        target->shared_root = shared_roots_join(roots, &target->root, &target->mount_namespace);
}

/* A pid is not reused until its process has been reaped, which empties its directory in /proc. So if the
 * directory still has its files afterwards, the pidfd is of the same process. */
int target_open_pidfd(const struct target *target)
{
    if (target->proc < 0)
        return -ESRCH;

    AUTO_FD int pidfd = sys_pidfd_open((pid_t)target->ids.pid, 0);
    int failure = errno;

    if (faccessat(target->proc, "stat", F_OK, 0) && (errno == ESRCH || errno == ENOENT))
        return -ESRCH;
    return pidfd < 0 ? -failure : take_fd(&pidfd);
}

bool target_ends_within(const struct target *target, int milliseconds)
{
    AUTO_FD int pidfd = target_open_pidfd(target);

    /* If the agent is out of descriptors, poll() only waits, and the process counts as alive. */
    return pidfd == -ESRCH || poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, milliseconds) > 0;
}

bool target_is_alive(const struct target *target)
{
    return !target_ends_within(target, 0);
}

int target_inherit(struct target *target, const struct target *parent)
{
    target->identity = parent->identity;
    target->python = parent->python;
    close_root(target);
    if (parent->shared_root) {
        target->shared_root = shared_root_keep(parent->shared_root);
        target->root = parent->root;
        target->mount_namespace = parent->mount_namespace;
    } else {
        target->root = fcntl(parent->root, F_DUPFD_CLOEXEC, 0);
        target->mount_namespace = fcntl(parent->mount_namespace, F_DUPFD_CLOEXEC, 0);
    }
    return mappings_add_all(&target->mappings, &parent->mappings);
}
